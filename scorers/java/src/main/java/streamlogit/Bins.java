package streamlogit;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.DoubleStream;

/** One number's bins, which may overlap (L3). Between two edges, the same ones hold every value. */
final class Bins {
  private static final String BOUND = "(-?inf|-?[0-9]+(?:\\.[0-9]+)?(?:e[+-]?[0-9]+)?)";
  private static final Pattern RANGE = Pattern.compile("\\[" + BOUND + ", " + BOUND + "\\)");

  record Bin(Feature feature, double low, double high, double weight) {}

  private final double[] edges;
  private final List<List<Bin>> byStretch = new ArrayList<>();

  Bins(String path, Map<String, Double> weights) {
    List<Bin> bins = new ArrayList<>();
    weights.forEach((range, weight) -> bins.add(parse(path, range, weight)));
    edges =
        bins.stream()
            .flatMapToDouble(bin -> DoubleStream.of(bin.low, bin.high))
            .distinct()
            .sorted()
            .toArray();
    for (int stretch = 0; stretch <= edges.length; stretch++) {
      byStretch.add(new ArrayList<>());
    }
    for (Bin bin : bins) {
      for (int stretch = stretchOf(bin.low); stretch < stretchOf(bin.high); stretch++) {
        byStretch.get(stretch).add(bin);
      }
    }
  }

  List<Bin> holding(double number) {
    return byStretch.get(stretchOf(number));
  }

  /** Returns how many edges are at most the number. */
  private int stretchOf(double number) {
    int found = Arrays.binarySearch(edges, number);
    return found >= 0 ? found + 1 : -found - 1;
  }

  private static Bin parse(String path, String range, double weight) {
    Matcher bounds = RANGE.matcher(range);
    if (!bounds.matches()) {
      throw ModelException.damaged("the bin " + Json.quoted(range) + " is not a range");
    }
    Feature feature = new Feature(Feature.Kind.BINS, path, range);
    return new Bin(feature, bound(bounds.group(1)), bound(bounds.group(2)), weight);
  }

  private static double bound(String text) {
    return Values.withoutNegativeZero(Double.parseDouble(text.replace("inf", "Infinity")));
  }
}
