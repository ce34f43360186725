package streamlogit;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.DayOfWeek;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What the vectors cannot try: Java's own types, threads, and the words of errors. */
class ModelTest {
  private static final byte[] JSON =
      json(
          """
          {'format': 2, 'needs': ['numbers_as_categories', 'trees'], 'intercept': 0.5,
           'name': 'churn', 'version': 7, 'records': 900,
           'numeric': {'age': {'weight': 1, 'center': 40, 'scale': 10},
                       'sizes.1': {'weight': 2, 'center': 0, 'scale': 1}},
           'categorical': {'age': {'50': 4}, 'day': {'MONDAY': 8}, 'geo.tags': {'a': 16}},
           'field_means': {'categorical': {'day': 3}},
           'tree_inputs': [['numeric', 'share', '']], 'trees': [[[0, 0.1, false, 32, 0, 0, 0]]]}
          """);
  private static final Model MODEL = Model.fromJson(JSON);

  private static byte[] json(String withSingleQuotes) {
    return withSingleQuotes.replace('\'', '"').getBytes(UTF_8);
  }

  @Test
  void loadsAFile(@TempDir Path folder) throws IOException {
    Model model = Model.load(Files.write(folder.resolve("churn.json"), JSON));
    assertEquals("churn", model.name());
    assertEquals(7, model.version());
    assertEquals(900, model.records());
    assertEquals(0.5, model.intercept());
  }

  @Test
  void readsJavasTypesAsTheirJsonWouldBeRead() {
    Map<String, Object> record =
        Map.of(
            "age", new BigDecimal("50.00"),
            "sizes", new int[] {0, 1},
            "day", DayOfWeek.MONDAY,
            "geo", Map.of("tags", List.of(new StringBuilder("a"))),
            "share", 0.1f);
    assertEquals(0.5 + 1 + 2 + 4 + 8 + 16 + 32, MODEL.logit(record));
  }

  @Test
  void explainsAValueAgainstItsFieldsAverage() {
    assertEquals(
        List.of(new Contribution("day=MONDAY", 5), new Contribution("(field averages)", 3)),
        MODEL.explain(Map.of("day", "MONDAY")));
  }

  @Test
  void rejectsATypeThatJsonLacks() {
    Map<String, Instant> record = Map.of("seen", Instant.EPOCH);
    RecordException error = assertThrows(RecordException.class, () -> MODEL.logit(record));
    assertTrue(error.getMessage().startsWith("\"seen\" holds a java.time.Instant"));
  }

  @Test
  void rejectsAMapThatHoldsItself() {
    Map<String, Object> record = new HashMap<>();
    record.put("again", record);
    RecordException error = assertThrows(RecordException.class, () -> MODEL.logit(record));
    assertEquals("too_large", error.reason());
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "{'age': -INF}", "{'age': +Infinity}", "{} {}", "{\0}\0"})
  void rejectsWhatOnlyJacksonWouldTake(String text) {
    RecordException error = assertThrows(RecordException.class, () -> MODEL.logit(json(text)));
    assertEquals("undecodable", error.reason());
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          {'format': 3, 'intercept': 0}                            | model format 3
          {'format': 2, 'needs': ['splines'], 'intercept': 0}      | the need "splines"
          {'format': 1, 'intercept': 0, 'parts': 2}                | not all the parts
          {'format': 1, 'intercept': 0, 'text': {'a': {'b': 'c'}}} | "text.a.b" must be a number
          {'format': 2, 'intercept': 0, 'bins': {'a': {'low': 1}}} | "low" is not a range
          {'format': 2, 'intercept': 0, 'trees': [[[0, 1, true, 0, 0, 0, 0]]]} | one of tree_inputs
          <html>                                                   | not valid UTF-8 JSON
          """)
  void saysWhyItRefusesAModel(String text, String why) {
    ModelException error = assertThrows(ModelException.class, () -> Model.fromJson(json(text)));
    assertTrue(error.getMessage().contains(why), error.getMessage());
  }

  @Test
  void givesThreadsThatShareItTheSameScores() {
    IntToDoubleFunction score = n -> MODEL.logit(json("{'age': " + n + ", 'key" + n + "': 1}"));
    double[] together = IntStream.range(0, 20_000).parallel().mapToDouble(score).toArray();
    assertArrayEquals(IntStream.range(0, 20_000).mapToDouble(score).toArray(), together);
  }
}
