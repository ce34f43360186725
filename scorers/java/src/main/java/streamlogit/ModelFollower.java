package streamlogit;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.common.KafkaException;

/**
 * Follows a weights topic in a thread, and swaps in each whole version. Threads may share it.
 *
 * <p>While Kafka is away it keeps the last model, holds the cause in {@link #error}, and tries
 * again. It keeps to the model whose version it took first, even if another name publishes there.
 */
public final class ModelFollower implements AutoCloseable {
  private static final System.Logger LOG = System.getLogger(ModelFollower.class.getName());
  private static final Duration RETRY_AFTER = Duration.ofSeconds(1);
  private static final Duration CLOSE_TIMEOUT = Duration.ofSeconds(5);

  private final String topic;
  private final Map<String, Object> config;
  private final Thread thread;
  private final Object changed = new Object();
  private volatile Model model;
  private volatile RuntimeException error;
  private volatile boolean isClosed;
  // Why the newest version is not in use. Only the follower's thread touches it.
  private ModelException refusal;

  /**
   * Starts to follow a topic.
   *
   * @param topic the daemon's {@code publish.topic}, by default {@code <name>.weights}
   * @param properties the application's own Kafka properties, as a map or as Properties. Those
   *     about groups, offsets, deserializers, interceptors and isolation are not used.
   */
  public ModelFollower(String topic, Map<?, ?> properties) {
    this.topic = Objects.requireNonNull(topic, "topic");
    config = WeightsTopic.configFrom(properties);
    thread = new Thread(this::run, "ModelFollower-" + topic);
    thread.setDaemon(true);
    thread.start();
  }

  /**
   * Returns the newest model, without waiting. Hold on to it to score with one version.
   *
   * @throws IllegalStateException before the first has arrived, which {@link #await} waits for
   */
  public Model model() {
    Model newest = model;
    if (newest == null) {
      throw new IllegalStateException(
          "No model has come from " + topic + " yet. Call await first.", error);
    }
    return newest;
  }

  /** Returns why the model may not be the newest, for as long as that is so. */
  public Optional<RuntimeException> error() {
    return Optional.ofNullable(error);
  }

  /** Waits for the first model, as {@link #await(long, Duration)} does. */
  public Model await(Duration timeout) throws InterruptedException, TimeoutException {
    return await(1, timeout);
  }

  /**
   * Returns the model once it has reached a version.
   *
   * @throws ModelException at once, if the topic holds what this scorer cannot use
   * @throws TimeoutException after the timeout, with any error as its cause
   */
  public Model await(long version, Duration timeout) throws InterruptedException, TimeoutException {
    long deadline = System.nanoTime() + TimeUnit.NANOSECONDS.convert(timeout);
    synchronized (changed) {
      while (model == null || model.version() < version) {
        if (isClosed) {
          throw new IllegalStateException("The follower of " + topic + " is closed.");
        }
        if (error instanceof ModelException) {
          throw new ModelException(error.getMessage());
        }
        long left = deadline - System.nanoTime();
        if (left <= 0) {
          throw timedOut(version);
        }
        TimeUnit.NANOSECONDS.timedWait(changed, left);
      }
      return model;
    }
  }

  /** Stops following. The last model stays usable. */
  @Override
  public void close() {
    synchronized (changed) {
      isClosed = true;
      changed.notifyAll();
    }
    thread.interrupt();
    try {
      thread.join(CLOSE_TIMEOUT.toMillis());
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  private void run() {
    try {
      while (!isClosed) {
        followUntilFailure();
        Thread.sleep(RETRY_AFTER.toMillis());
      }
    } catch (InterruptedException closed) {
      Thread.currentThread().interrupt();
    }
  }

  private void followUntilFailure() throws InterruptedException {
    VersionAssembler assembler = new VersionAssembler(model == null ? null : model.name());
    refusal = null;
    try (WeightsTopic weights = new WeightsTopic(topic, config)) {
      weights.open();
      while (!isClosed) {
        weights.poll().forEach(assembler::add);
        // Versions before that point are old, and must not be served even for a moment.
        if (weights.isCaughtUp()) {
          assembler.settleOnName();
          take(assembler);
        }
      }
    } catch (ModelException failure) {
      update(model, failure);
    } catch (RuntimeException failure) {
      String message = "Cannot read the topic " + topic + ": " + failure.getMessage();
      update(model, new KafkaException(message, failure));
    }
  }

  private void take(VersionAssembler assembler) {
    Model newest = model;
    List<byte[]> parts = assembler.takeWhole();
    if (!parts.isEmpty()) {
      try {
        newest = Model.fromParts(parts);
        refusal = null;
      } catch (ModelException failure) {
        refusal = failure;
      }
    }
    update(newest, refusal != null ? refusal : aboutWriter(assembler.otherWriter()));
  }

  private RuntimeException aboutWriter(String other) {
    if (other == null) {
      return null;
    }
    return new IllegalStateException(
        "The topic " + topic + " now holds the model " + Json.quoted(other) + ", which is passed "
            + "over. Give each model its own publish.topic, or restart to follow the new one.");
  }

  private void update(Model newest, RuntimeException problem) {
    if (isClosed) {
      return;
    }
    if (problem != null && error == null) {
      LOG.log(System.Logger.Level.WARNING, problem.getMessage());
    }
    synchronized (changed) {
      model = newest;
      error = problem;
      changed.notifyAll();
    }
  }

  private TimeoutException timedOut(long version) {
    String why = error == null ? "Let the daemon learn first." : error.getMessage();
    TimeoutException timeout =
        new TimeoutException("No version " + version + " has come from " + topic + ". " + why);
    timeout.initCause(error);
    return timeout;
  }
}
