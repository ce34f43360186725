package streamlogit;

import java.lang.reflect.Array;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;

/** Turns an application's map into the values that decoding its JSON would give. */
final class JavaValues {
  private JavaValues() {}

  static Map<String, Object> asDecoded(Map<String, ?> record) {
    return object(record, 1);
  }

  private static Map<String, Object> object(Map<?, ?> given, int depth) {
    checkDepth(depth);
    Map<String, Object> members = new LinkedHashMap<>(2 * given.size());
    for (Map.Entry<?, ?> member : given.entrySet()) {
      String key = String.valueOf(member.getKey());
      members.put(key, value(key, member.getValue(), depth));
    }
    return members;
  }

  private static List<Object> list(String key, Collection<?> given, int depth) {
    checkDepth(depth);
    List<Object> items = new ArrayList<>(given.size());
    for (Object item : given) {
      items.add(value(key, item, depth));
    }
    return items;
  }

  private static Object value(String key, Object given, int depth) {
    if (given == null || given instanceof String || given instanceof Boolean) {
      return given;
    }
    if (given instanceof Double || given instanceof Long || given instanceof BigInteger) {
      return given;
    }
    if (given instanceof Integer || given instanceof Short || given instanceof Byte) {
      return ((Number) given).longValue();
    }
    if (given instanceof Float) {
      // Widened, 0.1f would be 0.10000000149, which may lie on the other side of a threshold.
      return Double.valueOf(given.toString());
    }
    if (given instanceof Map<?, ?> object) {
      return object(object, depth + 1);
    }
    if (given instanceof Collection<?> items) {
      return list(key, items, depth + 1);
    }
    // Bytes are no list of numbers: JSON has them as base64, in one of several spellings.
    if (given.getClass().isArray() && !(given instanceof byte[])) {
      return list(key, itemsOf(given), depth + 1);
    }
    return text(key, given);
  }

  private static String text(String key, Object given) {
    if (given instanceof Enum<?> constant) {
      return constant.name();
    }
    if (given instanceof CharSequence
        || given instanceof Character
        || given instanceof BigDecimal
        || given instanceof UUID) {
      return given.toString();
    }
    throw RecordException.undecodable(
        Json.quoted(key) + " holds a " + given.getClass().getTypeName()
            + ", which JSON has no one spelling for; give the text or number that the topic has");
  }

  private static List<Object> itemsOf(Object array) {
    List<Object> items = new ArrayList<>();
    for (int at = 0; at < Array.getLength(array); at++) {
      items.add(Array.get(array, at));
    }
    return items;
  }

  private static void checkDepth(int depth) {
    if (depth > Json.MAX_DEPTH) {
      throw Json.tooDeep();
    }
  }
}
