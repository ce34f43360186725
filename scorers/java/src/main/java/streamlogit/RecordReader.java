package streamlogit;

import java.util.List;
import java.util.Map;
import streamlogit.Roles.Role;

/** Walks a decoded message, and finds its features (W1 to W6, B1, B2). */
final class RecordReader {
  private final Envelope envelope;
  private final Roles roles;
  private final MissingValues missing;
  private final List<Glob> vectors;
  private final boolean readsNumbersAsCategories;
  private final boolean readsStringsAsWords;

  RecordReader(Parts parts, Weights weights) {
    Node settings = parts.shared("settings").get("records");
    envelope = new Envelope(settings);
    roles = new Roles(settings, weights);
    missing = new MissingValues(settings.get("missing"));
    vectors = Glob.listOf(settings.get("vectors"));
    List<String> needs = parts.shared("needs").texts();
    readsNumbersAsCategories = needs.contains("numbers_as_categories");
    readsStringsAsWords = needs.contains("strings_as_words");
  }

  /** Returns each feature's value, which is 1 for a category or a word. */
  Map<Feature, Double> features(Object document) {
    Features found = new Features();
    for (Map.Entry<?, ?> member : envelope.recordIn(document).entrySet()) {
      String path = (String) member.getKey();
      addField(found, path, member.getValue(), 1, path);
    }
    return found.finish();
  }

  /** Adds a field. Its category goes to `owner`, which for an item of a list is the list. */
  private void addField(Features found, String path, Object given, int depth, String owner) {
    Role role = roles.of(path);
    if (role == Role.IGNORE && !roles.holdsWanted(path)) {
      return;
    }
    Object value = given;
    if (value instanceof String text && envelope.isEncoded(path) && !missing.contains(text)) {
      value = Json.decodeInner(path, text);
    }
    if (role == Role.LABEL_OR_WEIGHT || missing.contains(value)) {
      return;
    }
    if (role == Role.NUMERIC && Glob.anySelects(vectors, path)) {
      value = new SparseVector(path).entries(value);
    }
    if (Json.isNested(value)) {
      addChildren(found, path, role, value, depth + 1);
    } else if (role == Role.NUMERIC || (role == Role.AUTO && Values.isNumber(value))) {
      addNumber(found, path, role, value, owner);
    } else if (role != Role.IGNORE) {
      addTokens(found, path, role, value);
    }
  }

  private void addChildren(Features found, String path, Role role, Object nested, int depth) {
    if (depth > Json.MAX_DEPTH) {
      throw Json.tooDeep();
    }
    if (Roles.isTooLong(path)) {
      throw RecordException.tooLarge("a path of over 256 characters");
    }
    if (nested instanceof List<?> items) {
      addItems(found, path, role, items, depth);
      return;
    }
    for (Map.Entry<?, ?> member : ((Map<?, ?>) nested).entrySet()) {
      String inner = path + "." + member.getKey();
      addField(found, inner, member.getValue(), depth, inner);
    }
  }

  private void addItems(Features found, String path, Role role, List<?> items, int depth) {
    if (items.size() > Features.LIMIT) {
      throw RecordException.tooLarge("a list of over 10,000 items");
    }
    for (int at = 0; at < items.size(); at++) {
      Object item = items.get(at);
      if (!isValueOfTheList(role, item)) {
        String inner = path + "." + at;
        addField(found, inner, item, depth, Json.isNested(item) ? inner : path);
      } else if (!missing.contains(item)) {
        addTokens(found, path, role, item);
      }
    }
  }

  private static boolean isValueOfTheList(Role role, Object item) {
    return switch (role) {
      case CATEGORICAL, TEXT -> !Json.isNested(item);
      case AUTO -> item instanceof String || item instanceof Boolean;
      default -> false;
    };
  }

  private void addNumber(Features found, String path, Role role, Object value, String owner) {
    double number = Values.number(path, value);
    if (missing.containsNumber(number)) {
      return;
    }
    found.add(Feature.number(path), number);
    if (role == Role.AUTO && readsNumbersAsCategories) {
      String digits = Values.digitsIfWhole(value, number);
      if (digits != null) {
        found.addSecondReading(Feature.category(owner, digits));
      }
    }
  }

  private void addTokens(Features found, String path, Role role, Object value) {
    String category = Values.category(path, value);
    if (role == Role.TEXT) {
      Words.of(category).forEach(word -> found.addToken(Feature.word(path, word)));
      return;
    }
    found.addToken(Feature.category(path, category));
    if (role == Role.AUTO && readsStringsAsWords && Words.hasInnerSpace(category)) {
      Words.of(category).forEach(word -> found.addSecondReading(Feature.word(path, word)));
    }
  }
}
