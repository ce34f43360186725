package streamlogit;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Collects one record's features, within the limit on their count (W5, W6, B3). */
final class Features {
  static final int LIMIT = 10_000;
  private static final Double PRESENT = 1.0;

  private final Map<Feature, Double> values = new LinkedHashMap<>(128);
  private final Set<Feature> secondReadings = new LinkedHashSet<>();

  void addToken(Feature feature) {
    add(feature, PRESENT);
  }

  void add(Feature feature, Double value) {
    values.put(feature, value);
    secondReadings.remove(feature);
    if (values.size() - secondReadings.size() > LIMIT) {
      throw RecordException.tooLarge("over 10,000 features");
    }
  }

  /** Adds a second reading, which never makes the record too large. */
  void addSecondReading(Feature feature) {
    if (secondReadings.size() < LIMIT && values.putIfAbsent(feature, PRESENT) == null) {
      secondReadings.add(feature);
    }
  }

  /** Drops the second readings that do not fit, and returns each feature's value. */
  Map<Feature, Double> finish() {
    int excess = values.size() - LIMIT;
    if (excess > 0) {
      List<Feature> inOrder = new ArrayList<>(secondReadings);
      inOrder.subList(inOrder.size() - excess, inOrder.size()).forEach(values::remove);
    }
    return values;
  }
}
