package streamlogit;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.ObjDoubleConsumer;
import streamlogit.Feature.Kind;

/** The weights of numbers, categories, words, bins and crosses (L1 to L4). */
final class Weights {
  private static final double RAW_LIMIT = 1e100;

  private record Line(double weight, double center, double scale) {}

  private record Cross(String name, String first, String second, Map<String, Double> weights) {}

  private final double clip;
  private final Map<String, Line> lines = new HashMap<>();
  private final Map<String, Map<String, Double>> categories;
  private final Map<String, Map<String, Double>> words;
  private final Map<String, Bins> bins = new HashMap<>();
  private final List<Cross> crosses = new ArrayList<>();

  Weights(Parts parts) {
    Node givenClip = parts.shared("clip");
    clip = givenClip.isAbsent() ? Double.POSITIVE_INFINITY : givenClip.positiveNumber();
    parts.merged("numeric").forEach((path, term) -> lines.put(path, line(term)));
    categories = parts.weights(Kind.CATEGORICAL);
    words = parts.weights(Kind.TEXT);
    parts.weights(Kind.BINS).forEach((path, own) -> bins.put(path, new Bins(path, own)));
    parts.weights(Kind.CROSSES).forEach((name, own) -> crosses.add(cross(name, own)));
  }

  /** Returns the paths that have a weight as a number, a category or a word. */
  Set<String> paths() {
    Set<String> paths = new HashSet<>(lines.keySet());
    paths.addAll(categories.keySet());
    paths.addAll(words.keySet());
    return paths;
  }

  boolean hasCategories(String path) {
    return categories.containsKey(path);
  }

  /** Tells `term` what each feature, bin and pair of one record adds to the logit. */
  void forEachTerm(Map<Feature, Double> features, ObjDoubleConsumer<Feature> term) {
    for (Map.Entry<Feature, Double> each : features.entrySet()) {
      Feature feature = each.getKey();
      if (feature.kind() == Kind.NUMERIC) {
        termsOfNumber(feature, each.getValue(), term);
      } else {
        termOfToken(feature, term);
      }
    }
    if (!crosses.isEmpty()) {
      termsOfPairs(features.keySet(), term);
    }
  }

  private void termsOfNumber(Feature feature, double number, ObjDoubleConsumer<Feature> term) {
    Line line = lines.get(feature.path());
    if (line != null) {
      double standard = (limited(number, RAW_LIMIT) - line.center) / line.scale;
      term.accept(feature, line.weight * limited(standard, clip));
    }
    Bins own = bins.get(feature.path());
    if (own != null) {
      own.holding(number).forEach(bin -> term.accept(bin.feature(), bin.weight()));
    }
  }

  private void termOfToken(Feature feature, ObjDoubleConsumer<Feature> term) {
    Map<String, Map<String, Double>> byPath = feature.kind() == Kind.TEXT ? words : categories;
    Double weight = byPath.getOrDefault(feature.path(), Map.of()).get(feature.token());
    if (weight != null) {
      term.accept(feature, weight);
    }
  }

  private void termsOfPairs(Set<Feature> features, ObjDoubleConsumer<Feature> term) {
    Map<String, List<String>> held = new HashMap<>();
    for (Feature feature : features) {
      if (feature.kind() == Kind.CATEGORICAL) {
        held.computeIfAbsent(feature.path(), path -> new ArrayList<>()).add(feature.token());
      }
    }
    int room = Features.LIMIT - features.size();
    for (Cross cross : crosses) {
      List<String> firsts = held.getOrDefault(cross.first, List.of());
      List<String> seconds = held.getOrDefault(cross.second, List.of());
      room -= firsts.size() * seconds.size();
      if (room < 0) {
        throw RecordException.tooLarge("over 10,000 features and pairs");
      }
      for (String first : firsts) {
        for (String second : seconds) {
          String pair = first + Feature.TIMES + second;
          Double weight = cross.weights.get(pair);
          if (weight != null) {
            term.accept(new Feature(Kind.CROSSES, cross.name, pair), weight);
          }
        }
      }
    }
  }

  private static double limited(double number, double limit) {
    return Math.max(-limit, Math.min(number, limit));
  }

  private static Line line(Node term) {
    double scale = term.get("scale").positiveNumber();
    return new Line(term.get("weight").number(), term.get("center").number(), scale);
  }

  private static Cross cross(String name, Map<String, Double> weights) {
    String[] paths = name.split(Feature.TIMES, -1);
    if (paths.length != 2 || paths[0].equals(paths[1])) {
      throw ModelException.damaged("the cross " + Json.quoted(name) + " is not of two fields");
    }
    return new Cross(name, paths[0], paths[1], weights);
  }
}
