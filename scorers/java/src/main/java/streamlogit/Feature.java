package streamlogit;

import java.util.Locale;

/** One input of a model: a field's number, or one of its tokens, such as a category or a word. */
record Feature(Kind kind, String path, String token) {
  /** What stands between a cross's two fields, and between its two categories. */
  static final String TIMES = " × ";

  enum Kind {
    NUMERIC,
    CATEGORICAL,
    TEXT,
    BINS,
    CROSSES;

    /** Returns the name that this kind has in a model's JSON. */
    String key() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  static Feature number(String path) {
    return new Feature(Kind.NUMERIC, path, "");
  }

  static Feature category(String path, String category) {
    return new Feature(Kind.CATEGORICAL, path, category);
  }

  static Feature word(String path, String word) {
    return new Feature(Kind.TEXT, path, word);
  }

  /** Returns the name that an explanation shows. */
  String name() {
    return switch (kind) {
      case NUMERIC -> path;
      case CATEGORICAL -> path + "=" + token;
      case TEXT -> path + ": " + token;
      case BINS -> path + " in " + token;
      case CROSSES -> nameOfPair();
    };
  }

  private String nameOfPair() {
    String[] paths = path.split(TIMES, 2);
    String[] categories = token.split(TIMES, 2);
    return paths[0] + "=" + categories[0] + TIMES + paths[1] + "=" + categories[1];
  }
}
