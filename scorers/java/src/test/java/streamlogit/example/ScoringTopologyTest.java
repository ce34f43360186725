package streamlogit.example;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Path;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.common.serialization.DoubleDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.TopologyTestDriver;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import streamlogit.Model;

class ScoringTopologyTest {
  private static Model withWeightOfPro(double weight) {
    String json = "{\"format\": 1, \"intercept\": 0, \"categorical\": {\"plan\": {\"pro\": %s}}}";
    return Model.fromJson(json.formatted(weight).getBytes(UTF_8));
  }

  @Test
  @SuppressWarnings("deprecation") // older releases of Kafka Streams have only this constructor
  void scoresEachMessageWithTheNewestModelAndSetsBadOnesAside(@TempDir Path state) {
    AtomicReference<Model> newest = new AtomicReference<>(withWeightOfPro(0));
    Properties properties = new Properties();
    properties.put("state.dir", state.toString());
    try (var driver = new TopologyTestDriver(ScoringTopology.build(newest::get), properties)) {
      var text = new StringDeserializer();
      var asBytes = new StringSerializer();
      var visits = driver.createInputTopic("visits", asBytes, asBytes);
      var scores = driver.createOutputTopic("scores", text, new DoubleDeserializer());
      var unscored = driver.createOutputTopic("unscored", text, text);

      visits.pipeInput("before", "{\"plan\": \"pro\"}");
      visits.pipeInput("cut off", "{\"plan\": ");
      visits.pipeInput("deleted", (String) null);
      newest.set(withWeightOfPro(1000));
      visits.pipeInput("after", "{\"plan\": \"pro\"}");

      assertEquals(Map.of("before", 0.5, "after", 1.0), scores.readKeyValuesToMap());
      assertEquals(Map.of("cut off", "undecodable"), unscored.readKeyValuesToMap());
    }
  }
}
