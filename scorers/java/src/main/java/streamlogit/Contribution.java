package streamlogit;

/**
 * One line of an explanation.
 *
 * @param name a feature's name, such as {@code age} or {@code city=Oslo}
 * @param value what the feature adds to the logit
 */
public record Contribution(String name, double value) {}
