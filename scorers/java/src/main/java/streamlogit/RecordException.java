package streamlogit;

/** A record is rejected, as the daemon would reject it. The message quotes none of its values. */
public final class RecordException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final String reason;

  RecordException(String reason, String message) {
    super(message);
    this.reason = reason;
  }

  /** Returns undecodable, not_an_object, missing_root, bad_number or too_large. */
  public String reason() {
    return reason;
  }

  static RecordException undecodable(String message) {
    return new RecordException("undecodable", message);
  }

  static RecordException badNumber(String path, String problem) {
    return new RecordException("bad_number", Json.quoted(path) + " " + problem);
  }

  static RecordException tooLarge(String what) {
    return new RecordException(
        "too_large", "the record has " + what + "; list its bulky fields in records.ignore");
  }
}
