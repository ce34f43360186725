package streamlogit;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** A pattern for paths, in which a star stands for any characters, dots included. */
final class Glob {
  private final Pattern pattern;

  Glob(String glob) {
    String regex =
        Arrays.stream(glob.split("\\*", -1)).map(Pattern::quote).collect(Collectors.joining(".*"));
    pattern = Pattern.compile(regex, Pattern.DOTALL);
  }

  static List<Glob> listOf(Node setting) {
    return setting.texts().stream().map(Glob::new).toList();
  }

  /** Returns whether one of the globs matches the path and none of its parents (W2). */
  static boolean anySelects(List<Glob> globs, String path) {
    for (Glob glob : globs) {
      if (glob.matches(path) && parents(path).stream().noneMatch(glob::matches)) {
        return true;
      }
    }
    return false;
  }

  /** Lists the path cut at each dot, shortest first. */
  static List<String> parents(String path) {
    List<String> parents = new ArrayList<>();
    for (int dot = path.indexOf('.'); dot >= 0; dot = path.indexOf('.', dot + 1)) {
      parents.add(path.substring(0, dot));
    }
    return parents;
  }

  boolean matches(String path) {
    return pattern.matcher(path).matches();
  }
}
