package streamlogit;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/** The vectors that every scorer is held to. */
class VectorsTest {
  private static final double TOLERANCE = 1e-9;

  @TestFactory
  Stream<DynamicTest> passesEveryVector() throws IOException {
    List<Node> vectors = Node.parse(Files.readAllBytes(Path.of("../vectors.json"))).items();
    assertTrue(vectors.size() > 100);
    return vectors.stream().map(each -> dynamicTest(each.get("clause").text(), () -> check(each)));
  }

  private static void check(Node vector) {
    if (!vector.get("refused").isAbsent()) {
      assertThrows(ModelException.class, () -> modelOf(vector));
      return;
    }
    Model model = modelOf(vector);
    byte[] message = messageOf(vector);
    if (!vector.get("rejected").isAbsent()) {
      RecordException error = assertThrows(RecordException.class, () -> model.logit(message));
      assertEquals(vector.get("rejected").text(), error.reason());
      return;
    }
    double logit = vector.get("logit").number();
    assertClose(logit, model.logit(message));
    assertClose(1 / (1 + Math.exp(-logit)), model.probability(message));
    checkExplanation(vector.get("explanation").members(), model.explain(message));
  }

  private static void checkExplanation(Map<String, Node> expected, List<Contribution> found) {
    List<String> names = found.stream().map(Contribution::name).sorted().toList();
    assertEquals(expected.keySet().stream().sorted().toList(), names);
    double sizeBefore = Double.POSITIVE_INFINITY;
    for (Contribution line : found) {
      assertClose(expected.get(line.name()).number(), line.value());
      assertTrue(Math.abs(line.value()) <= sizeBefore);
      sizeBefore = Math.abs(line.value());
    }
  }

  private static Model modelOf(Node vector) {
    Node given = vector.get("model");
    return new Model(new Parts(given.value() instanceof List ? given.items() : List.of(given)));
  }

  private static byte[] messageOf(Node vector) {
    byte[] text = vector.get("message").text().getBytes(UTF_8);
    byte[] padded = Arrays.copyOf(text, (int) vector.get("padded_to").integerOr(text.length));
    Arrays.fill(padded, text.length, padded.length, (byte) ' ');
    return padded;
  }

  private static void assertClose(double expected, double found) {
    assertEquals(expected, found, TOLERANCE * Math.max(1, Math.abs(expected)));
  }
}
