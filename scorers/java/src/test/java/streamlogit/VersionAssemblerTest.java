package streamlogit;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.List;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.junit.jupiter.api.Test;

class VersionAssemblerTest {
  private final VersionAssembler assembler = new VersionAssembler(null);

  private static byte[] bytes(Object value) {
    return value.toString().getBytes(UTF_8);
  }

  private void add(String name, int version, int part, int parts) {
    String json =
        """
        {"format": 1, "intercept": 0, "name": "%s", "version": %s, "part": %s, "parts": %s}
        """;
    byte[] value = bytes(json.formatted(name, version, part, parts));
    var message = new ConsumerRecord<>("weights", 0, 0, bytes(part), value);
    message.headers().add("version", bytes(version));
    message.headers().add("parts", bytes(parts));
    assembler.add(message);
  }

  @Test
  void givesOnlyAllThePartsOfOneVersion() {
    add("churn", 1, 1, 2); // compaction has taken its first part
    add("churn", 2, 0, 2);
    assertEquals(List.of(), assembler.takeWhole());
    add("churn", 2, 1, 2);
    assembler.add(new ConsumerRecord<>("weights", 0, 0, bytes(2), null));
    add("churn", 3, 0, 2);
    assertEquals(2, Model.fromParts(assembler.takeWhole()).version());
    assertEquals(List.of(), assembler.takeWhole());
  }

  @Test
  void takesTheLastWriterAndThenKeepsToIt() {
    add("old", 9, 0, 1);
    add("churn", 1, 0, 1);
    assembler.settleOnName();
    add("other", 10, 0, 1);
    assertEquals("churn", Model.fromParts(assembler.takeWhole()).name());
    assertEquals("other", assembler.otherWriter());
  }

  @Test
  void refusesAMessageThatIsNoModel() {
    var message = new ConsumerRecord<>("events", 0, 0, bytes("key"), bytes("{}"));
    assertThrows(ModelException.class, () -> assembler.add(message));
  }
}
