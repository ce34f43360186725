package streamlogit.example;

import java.time.Duration;
import java.util.Properties;
import java.util.concurrent.TimeoutException;
import java.util.function.Supplier;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;
import streamlogit.Model;
import streamlogit.ModelFollower;
import streamlogit.RecordException;

/** A Kafka Streams application that scores the topic `visits` with the newest model of `churn`. */
public final class ScoringTopology {
  /** A message's probability, or else the reason for which it has none. */
  private record Outcome(Double probability, String reason) {}

  private ScoringTopology() {}

  /** Sends probabilities to `scores`, and reasons to `unscored`, each under its message's key. */
  public static Topology build(Supplier<Model> newest) {
    StreamsBuilder builder = new StreamsBuilder();
    KStream<String, Outcome> outcomes =
        builder
            .stream("visits", Consumed.with(Serdes.String(), Serdes.ByteArray()))
            .filter((key, message) -> message != null)
            .mapValues(message -> score(newest.get(), message));
    outcomes
        .filter((key, outcome) -> outcome.probability() != null)
        .mapValues(Outcome::probability)
        .to("scores", Produced.with(Serdes.String(), Serdes.Double()));
    outcomes
        .filter((key, outcome) -> outcome.reason() != null)
        .mapValues(Outcome::reason)
        .to("unscored", Produced.with(Serdes.String(), Serdes.String()));
    return builder.build();
  }

  private static Outcome score(Model model, byte[] message) {
    try {
      return new Outcome(model.probability(message), null);
    } catch (RecordException rejected) {
      // Thrown on, one bad message would stop the application.
      return new Outcome(null, rejected.reason());
    }
  }

  /** Runs until the process ends. The one argument is the brokers' address. */
  public static void main(String[] arguments) throws InterruptedException, TimeoutException {
    Properties properties = new Properties();
    properties.put("bootstrap.servers", arguments[0]);
    properties.put("application.id", "churn-scoring");

    ModelFollower follower = new ModelFollower("churn.weights", properties);
    follower.await(Duration.ofMinutes(1));
    KafkaStreams streams = new KafkaStreams(build(follower::model), properties);
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }
}
