package streamlogit;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.common.config.ConfigException;
import org.junit.jupiter.api.Test;

/** The follower without a broker. tests/scorers/test_java.py runs it against a real daemon. */
class ModelFollowerTest {
  @Test
  void keepsTheApplicationsLoginButNotItsGroupOrIsolation() {
    Properties defaults = new Properties();
    defaults.put("security.protocol", "SSL");
    Properties properties = new Properties(defaults);
    properties.put("bootstrap.servers", "127.0.0.1:9092");
    properties.put("group.id", "shop");
    properties.put("isolation.level", "read_uncommitted");

    Map<String, Object> config = WeightsTopic.configFrom(properties);

    assertEquals("SSL", config.get("security.protocol"));
    assertEquals("read_committed", config.get("isolation.level"));
    assertFalse(config.containsKey("group.id"));
    assertEquals("shop", properties.get("group.id"));
  }

  @Test
  void refusesBadPropertiesAtOnce() {
    assertThrows(ConfigException.class, () -> new ModelFollower("weights", Map.of()));
    var misspelt = Map.of("bootstrap.servers", "127.0.0.1:9092", "security.protocol", "TLS");
    assertThrows(ConfigException.class, () -> WeightsTopic.configFrom(misspelt));
  }

  @Test
  void hasNoModelWhileNothingAnswersAndEndsItsThreadOnClosing() throws IOException {
    try (var silent = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"))) {
      var properties = Map.of("bootstrap.servers", "127.0.0.1:" + silent.getLocalPort());
      ModelFollower follower = new ModelFollower("weights", properties);
      silent.accept().close();
      assertThrows(TimeoutException.class, () -> follower.await(Duration.ZERO));
      assertThrows(IllegalStateException.class, follower::model);

      follower.close();

      assertThrows(IllegalStateException.class, () -> follower.await(Duration.ofDays(1)));
      var threads = Thread.getAllStackTraces().keySet().stream();
      assertFalse(threads.anyMatch(each -> each.getName().equals("ModelFollower-weights")));
    }
  }
}
