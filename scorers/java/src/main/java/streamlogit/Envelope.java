package streamlogit;

import java.util.List;
import java.util.Map;

/** Finds the record inside a message (E1 to E4), and knows which places hold encoded JSON. */
final class Envelope {
  private static final int NO_STEP = -1;

  private final String root;
  private final List<String> keys;
  private final List<Glob> encoded;

  Envelope(Node settings) {
    root = settings.get("root").textOr(null);
    keys = root == null ? List.of() : List.of(root.split("\\.", -1));
    encoded = Glob.listOf(settings.get("encoded"));
  }

  Map<?, ?> recordIn(Object document) {
    Map<?, ?> message = asObject(opened(".", document));
    if (step(message, 0) == NO_STEP) {
      return message;
    }
    Object inner = message;
    int done = 0;
    while (done < keys.size()) {
      if (!(inner instanceof Map<?, ?> object)) {
        throw missingRoot();
      }
      int reached = step(object, done);
      if (reached == NO_STEP) {
        throw missingRoot();
      }
      inner = opened(joined(0, reached), object.get(joined(done, reached)));
      done = reached;
    }
    if (inner == null) {
      throw missingRoot();
    }
    return asObject(inner);
  }

  /** Returns whether a record's field is encoded, by its path with or without the root (W2). */
  boolean isEncoded(String path) {
    if (encoded.isEmpty()) {
      return false;
    }
    return Glob.anySelects(encoded, path)
        || (root != null && Glob.anySelects(encoded, root + "." + path));
  }

  /** Finds how far along the root the object's shortest key leads. A key may hold dots. */
  private int step(Map<?, ?> object, int done) {
    for (int reached = done + 1; reached <= keys.size(); reached++) {
      if (object.containsKey(joined(done, reached))) {
        return reached;
      }
    }
    return NO_STEP;
  }

  private String joined(int from, int to) {
    return String.join(".", keys.subList(from, to));
  }

  private Object opened(String place, Object value) {
    if (value instanceof String text && Glob.anySelects(encoded, place)) {
      return Json.decodeInner(place, text);
    }
    return value;
  }

  private static Map<?, ?> asObject(Object value) {
    if (value instanceof Map<?, ?> object) {
      return object;
    }
    throw new RecordException(
        "not_an_object", "the record is a list or a single value; send one object in each message");
  }

  private RecordException missingRoot() {
    return new RecordException(
        "missing_root", "the message has no " + Json.quoted(root) + "; check records.root");
  }
}
