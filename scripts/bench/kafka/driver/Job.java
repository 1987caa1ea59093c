import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Collectors;

/** The driver's side of its talk with the harness: arguments in, cues and figures out. */
final class Job {
  private final Map<String, String> arguments = new HashMap<>();
  private final BufferedReader answers = new BufferedReader(new InputStreamReader(System.in));

  Job(String[] words) {
    for (String word : words) {
      String[] parts = word.split("=", 2);
      arguments.put(parts[0], parts[1]);
    }
  }

  String text(String name) {
    return arguments.get(name);
  }

  /** 0 if it was not given. */
  int number(String name) {
    return Integer.parseInt(arguments.getOrDefault(name, "0"));
  }

  long nanos(String secondsName) {
    return (long) (Double.parseDouble(text(secondsName)) * 1e9);
  }

  void cue(String line) throws IOException {
    System.out.println(line);
    answers.readLine();
  }

  void report(Map<String, Double> figures) {
    System.out.println(
        figures.entrySet().stream()
            .map(figure -> "\"" + figure.getKey() + "\":" + figure.getValue())
            .collect(Collectors.joining(",", "{", "}")));
  }
}
