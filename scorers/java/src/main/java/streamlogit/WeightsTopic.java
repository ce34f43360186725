package streamlogit;

import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.DescribeTopicsOptions;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.config.ConfigException;
import org.apache.kafka.common.errors.UnknownTopicOrPartitionException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Reads the committed messages of a weights topic from its start, and goes on as it grows. */
final class WeightsTopic implements AutoCloseable {
  private static final Duration POLL = Duration.ofMillis(500);
  private static final Duration CHECK_EVERY = Duration.ofSeconds(5);
  private static final Duration TIMEOUT = Duration.ofSeconds(10);

  private final TopicPartition partition;
  private final Admin admin;
  private final Consumer<byte[], byte[]> consumer;
  private Uuid id;
  private long endAtOpening;
  private long checkedAt;

  WeightsTopic(String topic, Map<String, Object> config) {
    partition = new TopicPartition(topic, 0);
    admin = Admin.create(config);
    try {
      consumer = new KafkaConsumer<>(config);
    } catch (KafkaException error) {
      admin.close(Duration.ZERO);
      throw error;
    }
  }

  /** Copies an application's properties, and changes those that a follower depends on. */
  static Map<String, Object> configFrom(Map<?, ?> properties) {
    Map<String, Object> config = new HashMap<>();
    if (properties instanceof Properties withDefaults) {
      withDefaults.stringPropertyNames().forEach(k -> config.put(k, withDefaults.getProperty(k)));
    }
    properties.forEach((key, value) -> config.put(key.toString(), value));
    if (config.get(ConsumerConfig.BOOTSTRAP_SERVERS_CONFIG) == null) {
      throw new ConfigException("The properties name no broker. Set bootstrap.servers.");
    }
    // Every follower reads every version, so it stays out of the application's group.
    config.keySet().removeIf(key -> key.startsWith("group."));
    config.put(ConsumerConfig.ENABLE_AUTO_COMMIT_CONFIG, false);
    // Interceptors expect the application's own types.
    config.remove(ConsumerConfig.INTERCEPTOR_CLASSES_CONFIG);
    config.computeIfPresent(ConsumerConfig.CLIENT_ID_CONFIG, (key, id) -> id + "-model-follower");
    config.put(ConsumerConfig.KEY_DESERIALIZER_CLASS_CONFIG, ByteArrayDeserializer.class);
    config.put(ConsumerConfig.VALUE_DESERIALIZER_CLASS_CONFIG, ByteArrayDeserializer.class);
    config.put(ConsumerConfig.ISOLATION_LEVEL_CONFIG, "read_committed");
    config.put(ConsumerConfig.ALLOW_AUTO_CREATE_TOPICS_CONFIG, false);
    // A log that has lost its end must be read afresh, which the error brings about.
    config.put(ConsumerConfig.AUTO_OFFSET_RESET_CONFIG, "none");
    // A mistake is then thrown at the caller, and not met in the follower's thread.
    ConsumerConfig.configDef().parse(config);
    return config;
  }

  void open() throws InterruptedException {
    id = fetchId();
    checkedAt = System.nanoTime();
    List<TopicPartition> only = List.of(partition);
    consumer.assign(only);
    consumer.seekToBeginning(only);
    endAtOpening = consumer.endOffsets(only, TIMEOUT).get(partition);
  }

  /** Returns the next messages. Throws a KafkaException if Kafka or the topic has gone. */
  ConsumerRecords<byte[], byte[]> poll() throws InterruptedException {
    // A consumer by itself waits in silence through both.
    if (System.nanoTime() - checkedAt > CHECK_EVERY.toNanos()) {
      if (!fetchId().equals(id)) {
        throw new KafkaException("The topic was deleted and made again.");
      }
      checkedAt = System.nanoTime();
    }
    return consumer.poll(POLL);
  }

  /** Returns whether reading has reached the end that the topic had on opening. */
  boolean isCaughtUp() {
    return consumer.position(partition, TIMEOUT) >= endAtOpening;
  }

  @Override
  @SuppressWarnings("deprecation") // clients before 4.1 lack the method that replaces it
  public void close() {
    try {
      consumer.close(Duration.ZERO);
    } finally {
      admin.close(Duration.ZERO);
    }
  }

  private Uuid fetchId() throws InterruptedException {
    String topic = partition.topic();
    DescribeTopicsOptions options = new DescribeTopicsOptions().timeoutMs((int) TIMEOUT.toMillis());
    try {
      var described = admin.describeTopics(List.of(topic), options).allTopicNames().get();
      return described.get(topic).topicId();
    } catch (ExecutionException error) {
      Throwable cause = error.getCause();
      if (cause instanceof UnknownTopicOrPartitionException) {
        throw new KafkaException("It does not exist yet. Check its name, or start the daemon.");
      }
      throw cause instanceof KafkaException known ? known : new KafkaException(cause);
    }
  }
}
