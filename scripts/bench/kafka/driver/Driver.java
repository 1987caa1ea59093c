import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.HdrHistogram.ConcurrentHistogram;
import org.HdrHistogram.Histogram;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;

/** Runs one workload against Kafka through its Java client. */
public final class Driver {
  /** A full-speed run times one record in this many. */
  private static final int TIMED_EVERY = 257;
  private static final int VICTIM = 3;

  private final Job job;
  private final Topic topic;
  private final AtomicLong acknowledged = new AtomicLong();
  private final Histogram latencies = new ConcurrentHistogram(3);
  private final Callback counted =
      (metadata, failure) -> {
        if (failure != null) {
          failure.printStackTrace();
          Runtime.getRuntime().halt(1);
        }
        acknowledged.incrementAndGet();
      };

  private Driver(Job job) throws Exception {
    this.job = job;
    this.topic = new Topic(job);
  }

  public static void main(String[] arguments) throws Exception {
    Job job = new Job(arguments);
    Driver driver = new Driver(job);
    job.report(
        switch (job.text("job")) {
          case "write" -> driver.write();
          case "steady" -> driver.steady();
          case "replay" -> driver.replay();
          case "failover" -> driver.failover();
          default -> throw new IllegalArgumentException("no such job: " + job.text("job"));
        });
    Runtime.getRuntime().halt(0);
  }

  private Map<String, Double> write() throws Exception {
    boolean single = job.number("inFlight") == 1;
    double recordsPerSecond;
    try (KafkaProducer<byte[], byte[]> producer = topic.producer(single)) {
      job.cue("begin");
      sendFor(producer, job.nanos("warmUpSeconds"), single);
      latencies.reset();
      long before = acknowledged.get();
      long startNanos = System.nanoTime();
      sendFor(producer, job.nanos("seconds"), single);
      producer.flush();
      recordsPerSecond = (acknowledged.get() - before) * 1e9 / (System.nanoTime() - startNanos);
      job.cue("end");
    }
    topic.checkReadBack();
    return Map.of(
        "recordsPerSecond", recordsPerSecond,
        "megabytesPerSecond", recordsPerSecond * job.number("recordBytes") / 1e6,
        "medianMs", percentileMs(50),
        "p99Ms", percentileMs(99));
  }

  private void sendFor(KafkaProducer<byte[], byte[]> producer, long nanos, boolean single) throws Exception {
    long endNanos = System.nanoTime() + nanos;
    for (long nowNanos = System.nanoTime(); nowNanos < endNanos; nowNanos = System.nanoTime()) {
      long sentNanos = nowNanos;
      var timed =
          producer.send(
              topic.next(),
              (metadata, failure) -> {
                latencies.recordValue(System.nanoTime() - sentNanos);
                counted.onCompletion(metadata, failure);
              });
      if (single) timed.get();
      else for (int count = 1; count < TIMED_EVERY; count++) producer.send(topic.next(), counted);
    }
  }

  /** Latency from the moment that a record falls due until a consumer has it. */
  private Map<String, Double> steady() throws Exception {
    long intervalNanos = 1_000_000_000L / job.number("recordsPerSecond");
    long warmUp = job.nanos("warmUpSeconds") / intervalNanos;
    long total = warmUp + job.nanos("seconds") / intervalNanos;
    // With no linger, a request for every few records would swamp the brokers.
    try (KafkaProducer<byte[], byte[]> producer = topic.producer(false)) {
      job.cue("begin");
      long startNanos = System.nanoTime();
      CompletableFuture<Long> reading =
          CompletableFuture.supplyAsync(
              () ->
                  topic.read(
                      total,
                      record -> {
                        long sequence = record.offset() * topic.partitions + record.partition();
                        long dueNanos = startNanos + sequence * intervalNanos;
                        if (sequence >= warmUp) latencies.recordValue(System.nanoTime() - dueNanos);
                      }));
      while (topic.sent < total) {
        if (startNanos + topic.sent * intervalNanos <= System.nanoTime()) producer.send(topic.next(), counted);
        else LockSupport.parkNanos(1_000_000);
      }
      reading.get();
      job.cue("end");
    }
    topic.checkReadBack();
    return Map.of("medianMs", percentileMs(50), "p99Ms", percentileMs(99), "maxMs", percentileMs(100));
  }

  private Map<String, Double> replay() throws Exception {
    try (KafkaProducer<byte[], byte[]> producer = topic.producer(false)) {
      while (topic.sent < job.number("records")) producer.send(topic.next(), counted);
    }
    // The first pass gets the read path compiled.
    topic.checkReadBack();
    job.cue("begin");
    long startNanos = System.nanoTime();
    topic.checkReadBack();
    double megabytesPerSecond = topic.sent * job.number("recordBytes") * 1e3 / (System.nanoTime() - startNanos);
    job.cue("end");
    return Map.of("megabytesPerSecond", megabytesPerSecond);
  }

  private Map<String, Double> failover() throws Exception {
    KafkaProducer<byte[], byte[]> producer = topic.producer(true);
    long warmNanos = System.nanoTime() + job.nanos("warmUpSeconds");
    do writeToEach(producer);
    while (System.nanoTime() < warmNanos);
    long startNanos = System.nanoTime();
    job.cue("strike " + VICTIM);
    writeToEach(producer);
    return Map.of("outageSeconds", (System.nanoTime() - startNanos) / 1e9);
  }

  private void writeToEach(KafkaProducer<byte[], byte[]> producer) {
    for (int partition = 0; partition < topic.partitions; partition++) producer.send(topic.next(), counted);
    producer.flush();
  }

  private double percentileMs(double percentile) {
    return latencies.getValueAtPercentile(percentile) / 1e6;
  }
}
