package streamlogit;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** A model's trees (L5). Each branch has a weight, and a record adds those on its way. */
final class Trees {
  private record Split(
      int input,
      double threshold,
      boolean absentIsLow,
      double lowWeight,
      int lowNext,
      double highWeight,
      int highNext) {}

  private final List<Feature> inputs;
  private final Split[][] trees;

  Trees(Parts parts) {
    inputs = parts.appended("tree_inputs").stream().map(Trees::input).toList();
    trees = parts.appended("trees").stream().map(this::tree).toArray(Split[][]::new);
  }

  /** Returns what all the trees add to a record's logit. */
  double sum(Map<Feature, Double> features) {
    double sum = 0;
    for (double added : addedByInput(features)) {
      sum += added;
    }
    return sum;
  }

  /** Lists what the trees add, by the feature that chose the branches. */
  List<Contribution> explain(Map<Feature, Double> features) {
    double[] added = addedByInput(features);
    List<Contribution> found = new ArrayList<>();
    for (int at = 0; at < added.length; at++) {
      if (added[at] != 0) {
        Feature input = inputs.get(at);
        String absence = features.containsKey(input) ? "" : "no ";
        found.add(new Contribution(absence + input.name() + " (trees)", added[at]));
      }
    }
    return found;
  }

  private double[] addedByInput(Map<Feature, Double> features) {
    double[] values = new double[inputs.size()];
    for (int at = 0; at < values.length; at++) {
      Double value = features.get(inputs.get(at));
      values[at] = value == null ? Double.NaN : value;
    }
    double[] added = new double[values.length];
    for (Split[] tree : trees) {
      int at = 0;
      do {
        Split split = tree[at];
        double value = values[split.input];
        boolean isLow = Double.isNaN(value) ? split.absentIsLow : value <= split.threshold;
        added[split.input] += isLow ? split.lowWeight : split.highWeight;
        at = isLow ? split.lowNext : split.highNext;
      } while (at != 0);
    }
    return added;
  }

  private static Feature input(Node given) {
    List<Node> members = given.items(3);
    Feature.Kind kind =
        switch (members.get(0).text()) {
          case "numeric" -> Feature.Kind.NUMERIC;
          case "categorical" -> Feature.Kind.CATEGORICAL;
          case "text" -> Feature.Kind.TEXT;
          default -> throw members.get(0).mustBe("numeric, categorical or text");
        };
    return new Feature(kind, members.get(1).text(), members.get(2).text());
  }

  private Split[] tree(Node given) {
    List<Node> splits = given.items();
    if (splits.isEmpty()) {
      throw given.mustBe("a list of splits");
    }
    Split[] tree = new Split[splits.size()];
    for (int at = 0; at < tree.length; at++) {
      List<Node> members = splits.get(at).items(7);
      tree[at] =
          new Split(
              inputNumber(members.get(0)),
              members.get(1).number(),
              members.get(2).truth(),
              members.get(3).number(),
              next(members.get(4), at, tree.length),
              members.get(5).number(),
              next(members.get(6), at, tree.length));
    }
    return tree;
  }

  private int inputNumber(Node given) {
    long number = given.integer();
    if (number < 0 || number >= inputs.size()) {
      throw given.mustBe("one of tree_inputs");
    }
    return (int) number;
  }

  /** Reads a branch's next split. It must be a later one, or a walk might never end. */
  private static int next(Node given, int from, int splits) {
    long next = given.integer();
    if (next != 0 && (next <= from || next >= splits)) {
      throw given.mustBe("0 or a later split");
    }
    return (int) next;
  }
}
