import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses topic settings as managed services do: one by its name, and one without saying which. */
public class ManagedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        if (topic.topic().startsWith("__")) return;
        if (topic.configs().containsKey("segment.bytes"))
            throw new PolicyViolationException("segment.bytes cannot be set");
        if (topic.configs().containsKey("max.compaction.lag.ms"))
            throw new PolicyViolationException("Not on this plan");
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
