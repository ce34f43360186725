package streamlogit;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.List;
import java.util.Map;

/**
 * Lets the Python tests and benchmarks use the scorer. It reads messages in base64, one on each
 * line, and writes lines of JSON. A model is a file with one part on each line.
 */
final class Driver {
  private static final int TIMED_ROUNDS = 10;

  private final BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
  private final JsonGenerator output = new JsonFactory().createGenerator(System.out);

  private Driver() throws IOException {}

  public static void main(String[] arguments) throws IOException {
    Driver driver = new Driver();
    switch (arguments[0]) {
      case "score" -> driver.score(modelIn(arguments[1]));
      case "time" -> driver.time(modelIn(arguments[1]));
      case "follow" -> driver.follow(arguments[1], arguments[2]);
      case "characters" -> driver.listCharacters();
      default -> throw new IllegalArgumentException("There is no command " + arguments[0]);
    }
  }

  private static Model modelIn(String file) throws IOException {
    List<String> lines = Files.readAllLines(Path.of(file));
    return Model.fromParts(lines.stream().map(line -> line.getBytes(UTF_8)).toList());
  }

  /** Writes each message's logit, probability and explanation, or why it is rejected. */
  private void score(Model model) throws IOException {
    for (byte[] message : allMessages()) {
      try {
        writeScore(model, message);
      } catch (RecordException rejected) {
        output.writeString(rejected.reason());
      }
      endLine();
    }
  }

  private void writeScore(Model model, byte[] message) throws IOException {
    List<Contribution> explanation = model.explain(message);
    output.writeStartArray();
    output.writeNumber(model.logit(message));
    output.writeNumber(model.probability(message));
    output.writeStartObject();
    for (Contribution line : explanation) {
      output.writeNumberField(line.name(), line.value());
    }
    output.writeEndObject();
    output.writeEndArray();
  }

  /** Scores all messages in rounds, and writes each round's seconds and sum of probabilities. */
  private void time(Model model) throws IOException {
    List<byte[]> messages = allMessages();
    for (int round = 0; round < TIMED_ROUNDS; round++) {
      long started = System.nanoTime();
      double sum = 0;
      for (byte[] message : messages) {
        sum += model.probability(message);
      }
      output.writeArray(new double[] {(System.nanoTime() - started) / 1e9, sum}, 0, 2);
      endLine();
    }
  }

  /** Answers each message, as it comes, with the follower's state and the message's probability. */
  private void follow(String topic, String servers) throws IOException {
    // As an application might have them. The follower must not go by the last two.
    Map<String, String> properties =
        Map.of(
            "bootstrap.servers", servers,
            "isolation.level", "read_uncommitted",
            "auto.offset.reset", "latest");
    try (ModelFollower follower = new ModelFollower(topic, properties)) {
      for (String line = input.readLine(); line != null; line = input.readLine()) {
        writeState(follower, Base64.getDecoder().decode(line));
        endLine();
      }
    }
  }

  private void writeState(ModelFollower follower, byte[] message) throws IOException {
    output.writeStartObject();
    output.writeStringField("error", follower.error().map(Throwable::getMessage).orElse(""));
    try {
      Model model = follower.model();
      output.writeNumberField("version", model.version());
      output.writeNumberField("probability", model.probability(message));
    } catch (IllegalStateException noModelYet) {
      output.writeNumberField("version", 0);
    }
    output.writeEndObject();
  }

  /** Writes every character that this Java's release of Unicode has. */
  private void listCharacters() throws IOException {
    StringBuilder known = new StringBuilder();
    for (int point = 0; point <= Character.MAX_CODE_POINT; point++) {
      if (Character.isDefined(point) && Character.getType(point) != Character.SURROGATE) {
        known.appendCodePoint(point);
      }
    }
    output.writeString(known.toString());
    endLine();
  }

  private List<byte[]> allMessages() {
    return input.lines().map(Base64.getDecoder()::decode).toList();
  }

  private void endLine() throws IOException {
    output.writeRaw('\n');
    output.flush();
  }
}
