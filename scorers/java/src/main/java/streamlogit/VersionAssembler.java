package streamlogit;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.header.Header;

/**
 * Assembles the newest whole version from a weights topic's messages, given in order (M3).
 *
 * <p>Once it keeps to a name, it passes over other models. Until then it goes by the last writer.
 */
final class VersionAssembler {
  private final Map<String, byte[]> coming = new HashMap<>();
  private String name;
  private String lastWriter;
  private long comingVersion;
  private List<byte[]> whole = List.of();

  /** Starts with the name of the model to keep to, or with null. */
  VersionAssembler(String name) {
    this.name = name;
  }

  void add(ConsumerRecord<byte[], byte[]> message) {
    if (message.value() == null) {
      return;
    }
    long version = header(message, "version");
    long parts = header(message, "parts");
    String writer = writerOf(message);
    if (name == null && !writer.equals(lastWriter)) {
      begin(0);
      whole = List.of();
    }
    lastWriter = writer;
    if (name != null && !name.equals(writer)) {
      return;
    }
    if (version > comingVersion) {
      begin(version);
    }
    if (version == comingVersion) {
      coming.put(new String(message.key(), UTF_8), message.value());
      if (coming.size() == parts) {
        whole = List.copyOf(coming.values());
      }
    }
  }

  /** Keeps to the model that was written last, unless it keeps to one already. */
  void settleOnName() {
    if (name == null) {
      name = lastWriter;
    }
  }

  /** Hands over the parts of the newest whole version, once. Without a new one it gives none. */
  List<byte[]> takeWhole() {
    List<byte[]> taken = whole;
    whole = List.of();
    return taken;
  }

  /** Returns the name in the last message if that was passed over, or else null. */
  String otherWriter() {
    return Objects.equals(name, lastWriter) ? null : lastWriter;
  }

  private void begin(long version) {
    comingVersion = version;
    coming.clear();
  }

  private static long header(ConsumerRecord<byte[], byte[]> message, String key) {
    Header header = message.headers().lastHeader(key);
    if (header == null || header.value() == null || message.key() == null) {
      throw notAModel(message);
    }
    try {
      return Long.parseLong(new String(header.value(), UTF_8));
    } catch (NumberFormatException error) {
      throw notAModel(message);
    }
  }

  private static String writerOf(ConsumerRecord<byte[], byte[]> message) {
    try {
      return Objects.requireNonNullElse(Json.textOfMember(message.value(), "name"), "model");
    } catch (IOException error) {
      throw notAModel(message);
    }
  }

  private static ModelException notAModel(ConsumerRecord<byte[], byte[]> message) {
    return new ModelException(
        "The topic " + message.topic() + " holds messages that are not stream-logit models. "
            + "Follow the daemon's publish.topic, by default <name>.weights.");
  }
}
