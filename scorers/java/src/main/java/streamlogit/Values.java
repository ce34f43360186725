package streamlogit;

import com.fasterxml.jackson.core.io.NumberOutput;
import java.math.BigDecimal;
import java.math.MathContext;
import java.util.Locale;
import java.util.regex.Pattern;

/** Reads a single value as a number or as a category (V3 to V7, B1). */
final class Values {
  private static final double EXACT_INTEGERS = 0x1p53;
  private static final String EXPONENT = "([eE][+-]?[0-9]++)?";
  private static final Pattern PLAIN_NUMBER =
      Pattern.compile("[+-]?((0|[1-9][0-9]*+)(\\.[0-9]*+)?|\\.[0-9]++)" + EXPONENT);
  private static final Pattern PADDED_NUMBER =
      Pattern.compile("\\s*+[+-]?([0-9]++(\\.[0-9]*+)?|\\.[0-9]++)" + EXPONENT + "\\s*+");
  private static final Pattern INTEGER = Pattern.compile("-?[1-9][0-9]*+");
  private static final Pattern POINT_ZERO = Pattern.compile("-?(0|[1-9][0-9]*+)\\.0");
  private static final Pattern TRUTH = Pattern.compile("(?i)true|false");

  private Values() {}

  static boolean isPlainNumber(String text) {
    // Signs, the point and digits all come before the letters, which spares most texts the match.
    return !text.isEmpty() && text.charAt(0) <= '9' && PLAIN_NUMBER.matcher(text).matches();
  }

  /** Returns whether the value is a number in a field that no setting names (V3). */
  static boolean isNumber(Object value) {
    if (value instanceof String text) {
      return isPlainNumber(text) && Double.isFinite(Double.parseDouble(text));
    }
    return value instanceof Number;
  }

  /** Returns the value as a finite number, or rejects the record (V4, V5). */
  static double number(String path, Object value) {
    double number = asDouble(path, value);
    if (Double.isInfinite(number)) {
      throw RecordException.badNumber(
          path, "is infinite; to take that as unknown, add inf and -inf to records.missing");
    }
    return withoutNegativeZero(number);
  }

  static double withoutNegativeZero(double number) {
    return number + 0.0;
  }

  /** Returns the category that a whole number also gives, or null (B1). */
  static String digitsIfWhole(Object value, double number) {
    if (Math.abs(number) < EXACT_INTEGERS) {
      return number == Math.rint(number) ? Long.toString((long) number) : null;
    }
    String written = value.toString();
    return INTEGER.matcher(written).matches() ? written : null;
  }

  /** Returns the value's category (V6, V7). */
  static String category(String path, Object value) {
    if (value instanceof String text) {
      return categoryOfText(text);
    }
    number(path, value); // an infinite number is rejected in any role
    return value instanceof Double fraction ? categoryOfDouble(fraction) : value.toString();
  }

  private static double asDouble(String path, Object value) {
    if (value instanceof Number number) {
      return number.doubleValue();
    }
    if (value instanceof Boolean truth) {
      return truth ? 1 : 0;
    }
    String text = (String) value;
    if (!PADDED_NUMBER.matcher(text).matches()) {
      throw RecordException.badNumber(
          path,
          "is in records.numeric, but holds text; "
              + "if that means unknown, add it to records.missing");
    }
    return Double.parseDouble(text);
  }

  private static String categoryOfText(String text) {
    if (text.length() <= "false".length() && TRUTH.matcher(text).matches()) {
      return text.toLowerCase(Locale.ROOT);
    }
    if (text.endsWith(".0") && POINT_ZERO.matcher(text).matches()) {
      return text.substring(0, text.length() - 2);
    }
    return text;
  }

  private static String categoryOfDouble(double number) {
    String sign = Math.copySign(1, number) < 0 ? "-" : "";
    BigDecimal size = fewestDigits(Math.abs(number));
    int power = size.precision() - size.scale() - 1;
    if (power >= -4 && power < 16) {
      return sign + size.toPlainString();
    }
    String mantissa = size.scaleByPowerOfTen(-power).toPlainString();
    return sign + mantissa + String.format(Locale.ROOT, "e%+03d", power);
  }

  private static BigDecimal fewestDigits(double number) {
    // Before Java 19, Double.toString may give a digit too many. Jackson's gives two at least.
    BigDecimal digits = new BigDecimal(NumberOutput.toString(number, true));
    BigDecimal oneDigit = digits.round(new MathContext(1));
    return (oneDigit.doubleValue() == number ? oneDigit : digits).stripTrailingZeros();
  }
}
