package streamlogit;

import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A value in a model's JSON, read with checks. It knows its place, which errors name. */
record Node(Node parent, Object key, Object value) {
  static Node parse(byte[] json) {
    try {
      return of(Json.parse(json));
    } catch (IOException error) {
      throw ModelException.damaged("it is not valid UTF-8 JSON");
    }
  }

  static Node of(Object value) {
    return new Node(null, null, value);
  }

  boolean isAbsent() {
    return value == null;
  }

  /** Returns an object's member, which may be absent. */
  Node get(String member) {
    return new Node(this, member, asObject().get(member));
  }

  /** Returns an object's members. An absent object has none. */
  Map<String, Node> members() {
    Map<String, Node> members = new LinkedHashMap<>();
    asObject().forEach((name, each) -> members.put((String) name, new Node(this, name, each)));
    return members;
  }

  /** Returns a list's items. An absent list has none. */
  List<Node> items() {
    List<Node> items = new ArrayList<>();
    if (!isAbsent()) {
      for (Object item : as(List.class, "a list")) {
        items.add(new Node(this, items.size(), item));
      }
    }
    return items;
  }

  /** Returns the items of a list that must have this length. */
  List<Node> items(int count) {
    List<Node> items = items();
    if (items.size() != count) {
      throw mustBe("a list of " + count);
    }
    return items;
  }

  /** Returns a list of texts. A setting may spell one as a number. */
  List<String> texts() {
    return items().stream()
        .map(item -> item.value instanceof Number ? item.value.toString() : item.text())
        .toList();
  }

  String text() {
    return as(String.class, "text");
  }

  String textOr(String otherwise) {
    return isAbsent() ? otherwise : text();
  }

  boolean truth() {
    return as(Boolean.class, "true or false");
  }

  long integer() {
    return as(Long.class, "an integer");
  }

  long integerOr(long otherwise) {
    return isAbsent() ? otherwise : integer();
  }

  double number() {
    double number = as(Number.class, "a number").doubleValue();
    if (!Double.isFinite(number)) {
      throw mustBe("finite");
    }
    return number;
  }

  double positiveNumber() {
    double number = number();
    if (number <= 0) {
      throw mustBe("above 0");
    }
    return number;
  }

  ModelException mustBe(String what) {
    String subject = parent == null ? "it" : Json.quoted(place());
    return ModelException.damaged(subject + " must be " + what);
  }

  private String place() {
    return parent.parent == null ? key.toString() : parent.place() + "." + key;
  }

  private Map<?, ?> asObject() {
    return isAbsent() ? Map.of() : as(Map.class, "an object");
  }

  private <T> T as(Class<T> type, String what) {
    if (!type.isInstance(value)) {
      throw mustBe(what);
    }
    return type.cast(value);
  }
}
