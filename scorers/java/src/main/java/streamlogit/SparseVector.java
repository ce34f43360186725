package streamlogit;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/** Reads the sparse vector of one field, in any of the forms that it is written in (S1 to S6). */
final class SparseVector {
  private static final List<String> INDEX_KEYS =
      List.of("indices", "indexes", "index", "idx", "ids", "keys");
  private static final List<String> VALUE_KEYS =
      List.of("values", "value", "vals", "val", "data", "weights");
  private static final String SPACE = "\\p{IsWhite_Space}\\x1c-\\x1f";
  private static final String SPACES = "[" + SPACE + "]*+";
  private static final String HALF = "([^" + SPACE + ":,{}\"]++)";
  private static final Pattern PAIR = Pattern.compile(HALF + ":" + HALF);
  private static final Pattern PAIRS =
      Pattern.compile(
          SPACES + "\\{?(?:" + PAIR + "[" + SPACE + ",]*+)*+(\\}(/[0-9]++)?)?" + SPACES);

  private final String path;

  SparseVector(String path) {
    this.path = path;
  }

  /** Returns the values by index, or as a list where the vector is written out in full. */
  Object entries(Object given) {
    Object vector = given instanceof String text ? parsed(text) : given;
    if (vector instanceof Map<?, ?> object) {
      return entriesOfObject(object);
    }
    if (vector instanceof List<?> list) {
      return entriesOfList(list);
    }
    throw refusal();
  }

  private Object parsed(String text) {
    if (PAIRS.matcher(text).matches()) {
      return PAIR.matcher(text).results().map(m -> List.of(m.group(1), m.group(2))).toList();
    }
    try {
      return Json.decodeMessage(text.replace('(', '[').replace(')', ']').getBytes(UTF_8));
    } catch (RecordException error) {
      throw refusal();
    }
  }

  private Object entriesOfObject(Map<?, ?> object) {
    Object indices = member(object, INDEX_KEYS);
    Object values = member(object, VALUE_KEYS);
    if (indices != null) {
      return paired(indices, values == null ? List.of() : values);
    }
    if (values instanceof List) {
      return values;
    }
    Map<?, ?> entries = new LinkedHashMap<>(object);
    entries.remove("type");
    entries.remove("size");
    if (entries.values().stream().anyMatch(Json::isNested)) {
      throw refusal();
    }
    return entries;
  }

  private Object entriesOfList(List<?> list) {
    if (list.stream().noneMatch(Json::isNested)) {
      return list;
    }
    boolean startsWithSize = list.get(0) instanceof Number || list.get(0) instanceof Boolean;
    if (list.size() == 3 && startsWithSize) {
      return paired(list.get(1), list.get(2));
    }
    boolean holdsObjects = list.stream().allMatch(Map.class::isInstance);
    List<Object> indices = new ArrayList<>();
    List<Object> values = new ArrayList<>();
    for (Object item : list) {
      Object entry = holdsObjects ? asPair((Map<?, ?>) item) : item;
      if (!(entry instanceof List<?> pair) || pair.size() != 2) {
        throw refusal();
      }
      indices.add(pair.get(0));
      values.add(pair.get(1));
    }
    return paired(indices, values);
  }

  private Map<String, Object> paired(Object givenIndices, Object givenValues) {
    if (!(givenIndices instanceof List<?> indices)
        || !(givenValues instanceof List<?> values)
        || indices.size() != values.size()
        || values.stream().anyMatch(Json::isNested)) {
      throw refusal();
    }
    Map<String, Object> entries = new LinkedHashMap<>();
    for (int at = 0; at < indices.size(); at++) {
      entries.put(nameOf(indices.get(at)), values.get(at));
    }
    if (entries.size() != indices.size()) {
      throw refusal();
    }
    return entries;
  }

  private String nameOf(Object given) {
    Object index = given instanceof List<?> list && list.size() == 1 ? list.get(0) : given;
    if (index instanceof String || index instanceof Long || index instanceof BigInteger) {
      return index.toString();
    }
    if (index instanceof Double number && Double.isFinite(number) && number == Math.rint(number)) {
      return new BigDecimal(number).toBigInteger().toString();
    }
    throw refusal();
  }

  private static List<Object> asPair(Map<?, ?> object) {
    return Arrays.asList(member(object, INDEX_KEYS), member(object, VALUE_KEYS));
  }

  private static Object member(Map<?, ?> object, List<String> keys) {
    for (String key : keys) {
      if (object.containsKey(key)) {
        return object.get(key);
      }
    }
    return null;
  }

  private RecordException refusal() {
    return RecordException.badNumber(path, "is in records.vectors, but is not indices and values");
  }
}
