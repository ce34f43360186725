package streamlogit;

import java.util.List;
import java.util.Locale;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;

/** Splits text into words in lower case (V8, V9, B2). */
final class Words {
  private static final Pattern WORD = Pattern.compile("[\\p{L}\\p{N}_]++");
  private static final Pattern INNER_SPACE = Pattern.compile("\\S\\s++\\S");
  // Unicode's Case_Ignorable characters: five categories, and punctuation that words may hold.
  private static final String IGNORABLE =
      "[\\p{Mn}\\p{Me}\\p{Cf}\\p{Lm}\\p{Sk}'.:\\x{B7}\\x{387}\\x{55F}\\x{5F4}\\x{2018}\\x{2019}"
          + "\\x{2024}\\x{2027}\\x{FE13}\\x{FE52}\\x{FE55}\\x{FF07}\\x{FF0E}\\x{FF1A}]";
  private static final String CASED =
      "[[\\p{IsLowercase}\\p{IsUppercase}\\p{IsTitlecase}]&&[^" + IGNORABLE + "]]";
  private static final Pattern FINAL_SIGMA =
      Pattern.compile("(" + CASED + IGNORABLE + "*+)Σ(?!" + IGNORABLE + "*+" + CASED + ")");

  private Words() {}

  static List<String> of(String text) {
    return WORD.matcher(inLowerCase(text)).results().map(MatchResult::group).toList();
  }

  /** Returns whether the text has ASCII white space between two other characters. */
  static boolean hasInnerSpace(String text) {
    // The loop spares most categories the search.
    for (int at = 0; at < text.length(); at++) {
      if (text.charAt(at) <= ' ') {
        return INNER_SPACE.matcher(text).find();
      }
    }
    return false;
  }

  private static String inLowerCase(String text) {
    if (text.indexOf('Σ') < 0) {
      return text.toLowerCase(Locale.ROOT);
    }
    // Java tells the end of a word by another rule than Unicode's, so it is shown no capital sigma.
    String withFinals = FINAL_SIGMA.matcher(text).replaceAll("$1ς");
    return withFinals.replace('Σ', 'σ').toLowerCase(Locale.ROOT);
  }
}
