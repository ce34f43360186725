package streamlogit;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Says how the field at a path is read (R1 to R6). */
final class Roles {
  private static final int MAX_PATH = 256;
  private static final String DELETED = "__deleted";

  enum Role {
    AUTO,
    IGNORE,
    TEXT,
    CATEGORICAL,
    NUMERIC,
    LABEL_OR_WEIGHT
  }

  private record Rule(Glob glob, Role role) {}

  private final Set<String> labelAndWeight = new HashSet<>();
  private final Map<String, Role> listed = new HashMap<>();
  private final List<Rule> rules = new ArrayList<>();
  private final Set<String> parentsOfWanted = new HashSet<>();
  private final Map<String, Role> ofModelsPaths = new HashMap<>();

  Roles(Node settings, Weights weights) {
    listed.put(DELETED, Role.IGNORE);
    list(settings.get("ignore").texts(), Role.IGNORE);
    list(settings.get("text").texts(), Role.TEXT);
    list(settings.get("categorical").texts(), Role.CATEGORICAL);
    if (weights.hasCategories(DELETED)) {
      list(List.of(DELETED), Role.CATEGORICAL);
    }
    list(settings.get("numeric").texts(), Role.NUMERIC);
    list(settings.get("vectors").texts(), Role.NUMERIC);

    labelAndWeight.add(settings.get("label").textOr("label"));
    if (!settings.get("weight").isAbsent()) {
      labelAndWeight.add(settings.get("weight").text());
    }
    labelAndWeight.forEach(path -> parentsOfWanted.addAll(Glob.parents(path)));

    // Most fields of most records are among these, so no cache has to change while scoring.
    weights.paths().forEach(path -> ofModelsPaths.put(path, workOut(path)));
  }

  static boolean isTooLong(String path) {
    return path.length() > MAX_PATH && path.codePointCount(0, path.length()) > MAX_PATH;
  }

  Role of(String path) {
    Role known = ofModelsPaths.get(path);
    return known != null ? known : workOut(path);
  }

  /** Returns whether the label, the weight, or a field listed by its exact path is inside (W1). */
  boolean holdsWanted(String path) {
    return parentsOfWanted.contains(path);
  }

  private void list(List<String> patterns, Role role) {
    for (String pattern : patterns) {
      listed.put(pattern, role);
      if (pattern.contains("*")) {
        rules.add(new Rule(new Glob(pattern), role));
      } else if (role != Role.IGNORE) {
        parentsOfWanted.addAll(Glob.parents(pattern));
      }
    }
  }

  private Role workOut(String path) {
    if (labelAndWeight.contains(path)) {
      return Role.LABEL_OR_WEIGHT;
    }
    String cut = isTooLong(path) ? path.substring(0, path.offsetByCodePoints(0, MAX_PATH)) : path;
    List<String> prefixes = Glob.parents(cut);
    prefixes.add(cut);
    List<Rule> inForce = new ArrayList<>(rules);
    Role role = Role.AUTO;
    for (String prefix : prefixes) {
      if (listed.containsKey(prefix)) {
        role = listed.get(prefix);
        inForce.removeIf(rule -> rule.role == Role.IGNORE && rule.glob.matches(prefix));
      } else if (role != Role.IGNORE) {
        role = firstMatch(inForce, prefix, role);
      }
    }
    return role;
  }

  private static Role firstMatch(List<Rule> rules, String prefix, Role otherwise) {
    for (Rule rule : rules) {
      if (rule.glob.matches(prefix)) {
        return rule.role;
      }
    }
    return otherwise;
  }
}
