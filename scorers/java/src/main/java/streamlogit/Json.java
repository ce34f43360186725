package streamlogit;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParseException;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.exc.StreamConstraintsException;
import com.fasterxml.jackson.core.io.JsonStringEncoder;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;

/**
 * Decodes JSON (D1 to D5).
 *
 * <p>A decoded value is null, a Boolean, a String, a Double, an integer as a Long or a BigInteger,
 * a List, or a Map that keeps its members' order.
 */
final class Json {
  static final int MAX_DEPTH = 32;
  private static final int MAX_BYTES = 1 << 20;
  // Deeper than MAX_DEPTH, since a later member of the same key may replace a deep one.
  private static final int MAX_PARSED_DEPTH = 200;
  private static final int REGISTRY_PREFIX_BYTES = 5;
  private static final int LONGEST_QUOTE = 300;
  private static final char BYTE_ORDER_MARK = 0xFEFF;
  private static final Set<String> NON_FINITE = Set.of("NaN", "Infinity", "-Infinity");
  private static final Pattern WHITE_SPACE = Pattern.compile("\\s+");
  private static final JsonFactory FACTORY =
      JsonFactory.builder()
          .enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS)
          .enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER)
          .enable(StreamReadFeature.USE_FAST_BIG_NUMBER_PARSER)
          .disable(JsonFactory.Feature.INTERN_FIELD_NAMES)
          .disable(JsonFactory.Feature.FAIL_ON_SYMBOL_HASH_OVERFLOW)
          .streamReadConstraints(
              StreamReadConstraints.builder()
                  .maxNestingDepth(MAX_PARSED_DEPTH)
                  .maxNameLength(MAX_BYTES)
                  .maxNumberLength(MAX_BYTES)
                  .build())
          .build();

  private Json() {}

  /** Decodes a message, or throws a RecordException. */
  static Object decodeMessage(byte[] message) {
    if (message.length > MAX_BYTES) {
      throw RecordException.tooLarge("over 1 MiB");
    }
    Object document;
    try {
      document = parse(message);
    } catch (StreamConstraintsException error) {
      throw tooDeep();
    } catch (IOException error) {
      throw RecordException.undecodable("the message is not valid UTF-8 JSON; check its producer");
    }
    checkDepth(document, 1);
    return document;
  }

  /** Decodes JSON that a string holds, as it is or in base64 (W2). */
  static Object decodeInner(String path, String text) {
    try {
      return decodeMessage(text.getBytes(UTF_8));
    } catch (RecordException error) {
      if (!error.reason().equals("undecodable")) {
        throw error;
      }
    }
    try {
      return decodeMessage(fromBase64(text));
    } catch (RecordException | IllegalArgumentException error) {
      throw RecordException.undecodable(
          quoted(path) + " is in records.encoded, but holds neither JSON nor JSON in base64");
    }
  }

  /** Parses a document of any size, after a registry's prefix or a byte order mark. */
  static Object parse(byte[] bytes) throws IOException {
    boolean hasPrefix = bytes.length >= REGISTRY_PREFIX_BYTES && bytes[0] == 0;
    int start = hasPrefix ? REGISTRY_PREFIX_BYTES : 0;
    // Given the bytes, Jackson would guess at UTF-16, and let some malformed UTF-8 through.
    ByteBuffer body = ByteBuffer.wrap(bytes, start, bytes.length - start);
    CharBuffer text = UTF_8.newDecoder().decode(body);
    if (!hasPrefix && text.hasRemaining() && text.get(0) == BYTE_ORDER_MARK) {
      text.position(1);
    }
    try (var parser = FACTORY.createParser(text.array(), text.position(), text.remaining())) {
      Object document = value(parser, parser.nextToken());
      if (parser.nextToken() != null) {
        throw new JsonParseException(parser, "more follows the document");
      }
      return document;
    }
  }

  /** Returns the text of one of an object's members, or null, and parses no further than that. */
  static String textOfMember(byte[] object, String key) throws IOException {
    try (JsonParser parser = FACTORY.createParser(object)) {
      parser.nextToken();
      for (String name = parser.nextFieldName(); name != null; name = parser.nextFieldName()) {
        parser.nextToken();
        if (name.equals(key)) {
          return parser.getValueAsString();
        }
        parser.skipChildren();
      }
      return null;
    }
  }

  static boolean isNested(Object value) {
    // Nearly every value is one of these, and a test for a class is quicker than for an interface.
    if (value instanceof String || value instanceof Number) {
      return false;
    }
    return value instanceof Map || value instanceof List;
  }

  static RecordException tooDeep() {
    return RecordException.tooLarge("over " + MAX_DEPTH + " levels");
  }

  /** Formats a user's text for a message: escaped, on one line and short. */
  static String quoted(String text) {
    String shown = text.length() > LONGEST_QUOTE ? text.substring(0, LONGEST_QUOTE) + "…" : text;
    return '"' + new String(JsonStringEncoder.getInstance().quoteAsString(shown)) + '"';
  }

  private static Object value(JsonParser parser, JsonToken token) throws IOException {
    if (token == null) {
      throw new JsonParseException(parser, "the document is empty");
    }
    return switch (token) {
      case START_OBJECT -> object(parser);
      case START_ARRAY -> list(parser);
      case VALUE_STRING -> withWholePairs(parser, parser.getText());
      case VALUE_NUMBER_INT -> integer(parser);
      case VALUE_NUMBER_FLOAT -> fraction(parser);
      case VALUE_TRUE -> Boolean.TRUE;
      case VALUE_FALSE -> Boolean.FALSE;
      case VALUE_NULL -> null;
      default -> throw new JsonParseException(parser, "a value is missing");
    };
  }

  private static Map<String, Object> object(JsonParser parser) throws IOException {
    Map<String, Object> members = new LinkedHashMap<>();
    while (parser.nextToken() != JsonToken.END_OBJECT) {
      String key = withWholePairs(parser, parser.currentName());
      members.put(key, value(parser, parser.nextToken()));
    }
    return members;
  }

  private static List<Object> list(JsonParser parser) throws IOException {
    List<Object> items = new ArrayList<>();
    while (parser.nextToken() != JsonToken.END_ARRAY) {
      items.add(value(parser, parser.currentToken()));
    }
    return items;
  }

  private static Object integer(JsonParser parser) throws IOException {
    if (parser.getNumberType() == JsonParser.NumberType.BIG_INTEGER) {
      return parser.getBigIntegerValue();
    }
    return parser.getLongValue();
  }

  private static double fraction(JsonParser parser) throws IOException {
    double number = parser.getDoubleValue();
    if (Double.isFinite(number)) {
      return number;
    }
    // Jackson also takes INF and +Infinity.
    String text = parser.getText();
    boolean isInDigits = Character.isDigit(text.charAt(text.length() - 1));
    if (!isInDigits && !NON_FINITE.contains(text)) {
      throw new JsonParseException(parser, "a number is malformed");
    }
    return number;
  }

  private static String withWholePairs(JsonParser parser, String text) throws IOException {
    int at = 0;
    while (at < text.length()) {
      int point = text.codePointAt(at);
      if (point >= Character.MIN_SURROGATE && point <= Character.MAX_SURROGATE) {
        throw new JsonParseException(parser, "an escape leaves half a surrogate pair");
      }
      at += Character.charCount(point);
    }
    return text;
  }

  private static void checkDepth(Object value, int depth) {
    if (!isNested(value)) {
      return;
    }
    if (depth > MAX_DEPTH) {
      throw tooDeep();
    }
    Collection<?> inner = value instanceof Map<?, ?> object ? object.values() : (List<?>) value;
    for (Object each : inner) {
      checkDepth(each, depth + 1);
    }
  }

  private static byte[] fromBase64(String text) {
    String letters = WHITE_SPACE.matcher(text).replaceAll("");
    int end = letters.length();
    while (end > 0 && letters.charAt(end - 1) == '=') {
      end--;
    }
    String standard = letters.substring(0, end).replace('-', '+').replace('_', '/');
    return Base64.getDecoder().decode(standard);
  }
}
