package streamlogit;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.ObjDoubleConsumer;

/**
 * A published model, which scores records. It is immutable, so threads may share it.
 *
 * <p>A record is a map, or a message as JSON bytes, in its envelope or bare. One that the daemon
 * would reject throws a {@link RecordException}. The rules are those of docs/model-format.md, whose
 * clauses the comments in this package name.
 */
public final class Model {
  private static final String AVERAGES = "(field averages)";

  private record Field(String kind, String path) {}

  private final String name;
  private final long version;
  private final long records;
  private final double intercept;
  private final Weights weights;
  private final Trees trees;
  private final RecordReader reader;
  private final Map<Field, Double> fieldMeans = new HashMap<>();

  Model(Parts parts) {
    name = parts.shared("name").textOr("model");
    version = parts.shared("version").integerOr(1);
    records = parts.shared("records").integerOr(0);
    intercept = parts.shared("intercept").number();
    weights = new Weights(parts);
    trees = new Trees(parts);
    reader = new RecordReader(parts, weights);
    parts.shared("field_means").members().forEach(this::addMeans);
  }

  /**
   * Reads a model from a file.
   *
   * @throws ModelException unless it holds a whole model whose format and needs this scorer knows
   */
  public static Model load(Path file) throws IOException {
    return fromJson(Files.readAllBytes(file));
  }

  /** Parses a whole model's JSON, or throws a {@link ModelException}. */
  public static Model fromJson(byte[] json) {
    return fromParts(List.of(json));
  }

  /** Joins all the parts of one version, in any order, or throws a {@link ModelException}. */
  public static Model fromParts(Collection<byte[]> parts) {
    return new Model(new Parts(parts.stream().map(Node::parse).toList()));
  }

  /** Returns the name under which the model was published. */
  public String name() {
    return name;
  }

  /** Returns the version, which only rises, even in a rollback. */
  public long version() {
    return version;
  }

  /** Returns how many records the model has learned. */
  public long records() {
    return records;
  }

  /** Returns the part of every logit that no feature gives. */
  public double intercept() {
    return intercept;
  }

  /** Returns the probability that the record is positive. */
  public double probability(Map<String, ?> record) {
    return sigmoid(logit(record));
  }

  /** Returns the probability that the message's record is positive. */
  public double probability(byte[] message) {
    return sigmoid(logit(message));
  }

  /** Returns the record's log odds. */
  public double logit(Map<String, ?> record) {
    return logitOf(features(record));
  }

  /** Returns the log odds of the message's record. */
  public double logit(byte[] message) {
    return logitOf(features(message));
  }

  /**
   * Lists what each feature adds, largest in size first. With the intercept they sum to the logit.
   *
   * <p>A value is shown against its field's average, and one line holds those averages.
   */
  public List<Contribution> explain(Map<String, ?> record) {
    return explanationOf(features(record));
  }

  /** Explains the message's record, as {@link #explain(Map)} does. */
  public List<Contribution> explain(byte[] message) {
    return explanationOf(features(message));
  }

  private void addMeans(String kind, Node byPath) {
    byPath.members().forEach((path, mean) -> fieldMeans.put(new Field(kind, path), mean.number()));
  }

  private Map<Feature, Double> features(Map<String, ?> record) {
    return reader.features(JavaValues.asDecoded(record));
  }

  private Map<Feature, Double> features(byte[] message) {
    if (message == null) {
      throw RecordException.undecodable("the message is null; filter out tombstones first");
    }
    return reader.features(Json.decodeMessage(message));
  }

  private double logitOf(Map<Feature, Double> features) {
    Sum sum = new Sum();
    weights.forEachTerm(features, sum);
    return intercept + sum.total + trees.sum(features);
  }

  private List<Contribution> explanationOf(Map<Feature, Double> features) {
    List<Contribution> lines = new ArrayList<>();
    Sum averages = new Sum();
    weights.forEachTerm(
        features,
        (feature, added) -> {
          if (added != 0) {
            double mean = meanOfField(feature);
            lines.add(new Contribution(feature.name(), added - mean));
            averages.accept(feature, mean);
          }
        });
    lines.addAll(trees.explain(features));
    if (averages.total != 0) {
      lines.add(new Contribution(AVERAGES, averages.total));
    }
    lines.sort(Comparator.comparingDouble(line -> -Math.abs(line.value())));
    return List.copyOf(lines);
  }

  private double meanOfField(Feature feature) {
    return fieldMeans.getOrDefault(new Field(feature.kind().key(), feature.path()), 0.0);
  }

  private static double sigmoid(double logit) {
    return 1 / (1 + Math.exp(-logit));
  }

  private static final class Sum implements ObjDoubleConsumer<Feature> {
    private double total;

    @Override
    public void accept(Feature feature, double added) {
      total += added;
    }
  }
}
