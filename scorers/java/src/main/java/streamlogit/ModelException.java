package streamlogit;

/** A model cannot be used: it is damaged, incomplete, or newer than this scorer. */
public final class ModelException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  ModelException(String message) {
    super(message);
  }

  static ModelException damaged(String problem) {
    return new ModelException(
        "This is not a stream-logit model (" + problem + "). "
            + "Models come from --model-out, publish.directory or show --json.");
  }
}
