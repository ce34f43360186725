package streamlogit;

import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;

/** The values that count as missing (V1, V2). */
final class MissingValues {
  private static final List<String> USUAL = List.of("NA", "N/A", "null", "NaN", "?");
  private static final Pattern INFINITY = Pattern.compile("(?i)[+-]?inf(inity)?");

  private final Set<String> texts = new HashSet<>();
  private final Set<Double> numbers = new HashSet<>();

  MissingValues(Node setting) {
    texts.add("");
    texts.addAll(setting.isAbsent() ? USUAL : setting.texts());
    for (String text : texts) {
      if (Values.isPlainNumber(text)) {
        numbers.add(Values.withoutNegativeZero(Double.parseDouble(text)));
      } else if (INFINITY.matcher(text).matches()) {
        numbers.add(text.startsWith("-") ? Double.NEGATIVE_INFINITY : Double.POSITIVE_INFINITY);
      }
    }
  }

  boolean contains(Object value) {
    if (value instanceof String text) {
      return texts.contains(text) || spellsMissingNumber(text);
    }
    if (value instanceof Number number) {
      return containsNumber(number.doubleValue());
    }
    return value == null;
  }

  boolean containsNumber(double number) {
    if (Double.isNaN(number)) {
      return true;
    }
    return !numbers.isEmpty() && numbers.contains(Values.withoutNegativeZero(number));
  }

  private boolean spellsMissingNumber(String text) {
    return !numbers.isEmpty()
        && Values.isPlainNumber(text)
        && containsNumber(Double.parseDouble(text));
  }
}
