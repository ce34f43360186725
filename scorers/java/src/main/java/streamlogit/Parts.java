package streamlogit;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** All the parts of one version, checked and read as one model (M1 to M3). */
final class Parts {
  private static final Set<Long> FORMATS = Set.of(1L, 2L);
  private static final Set<String> NEEDS =
      Set.of(
          "bins",
          "crosses",
          "encoded",
          "exact_paths",
          "missing",
          "numbers_as_categories",
          "strings_as_words",
          "trees",
          "vectors");

  private final List<Node> inOrder;

  Parts(List<Node> parts) {
    parts.forEach(Parts::checkKnown);
    inOrder = new ArrayList<>(parts);
    inOrder.sort(Comparator.comparingLong(part -> part.get("part").integerOr(0)));
    if (!areOneWholeVersion()) {
      throw new ModelException(
          "These are not all the parts of one version. "
              + "Get the whole with: stream-logit show --json");
    }
  }

  /** Returns a member that every part repeats. */
  Node shared(String key) {
    return inOrder.get(0).get(key);
  }

  /** Returns the items of a list that is spread over the parts. */
  List<Node> appended(String key) {
    return inOrder.stream().flatMap(part -> part.get(key).items().stream()).toList();
  }

  /** Returns the members of an object that is spread over the parts. */
  Map<String, Node> merged(String key) {
    Map<String, Node> members = new LinkedHashMap<>();
    inOrder.forEach(part -> members.putAll(part.get(key).members()));
    return members;
  }

  /** Returns the weights of one kind, by path and then by token. */
  Map<String, Map<String, Double>> weights(Feature.Kind kind) {
    Map<String, Map<String, Double>> byPath = new LinkedHashMap<>();
    for (Node part : inOrder) {
      for (Map.Entry<String, Node> field : part.get(kind.key()).members().entrySet()) {
        var own = byPath.computeIfAbsent(field.getKey(), k -> new LinkedHashMap<>());
        field.getValue().members().forEach((token, weight) -> own.put(token, weight.number()));
      }
    }
    return byPath;
  }

  private static void checkKnown(Node part) {
    long format = part.get("format").integer();
    if (!FORMATS.contains(format)) {
      throw new ModelException(
          "This scorer does not know model format " + format + ". Upgrade it.");
    }
    for (String need : part.get("needs").texts()) {
      if (!NEEDS.contains(need)) {
        throw new ModelException(
            "This scorer does not know the need " + Json.quoted(need) + ". Upgrade it.");
      }
    }
  }

  private boolean areOneWholeVersion() {
    for (int at = 0; at < inOrder.size(); at++) {
      Node part = inOrder.get(at);
      if (part.get("part").integerOr(0) != at
          || part.get("parts").integerOr(1) != inOrder.size()
          || part.get("version").integerOr(1) != shared("version").integerOr(1)) {
        return false;
      }
    }
    return !inOrder.isEmpty();
  }
}
