import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.zip.CRC32C;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The run's topic, its clients, and a tally of what was sent to check against what is read. */
final class Topic {
  static final String NAME = "bench";
  private static final int MIB = 1024 * 1024;
  private static final int VALUES = 16_384;
  private static final long PATIENCE_NANOS = Duration.ofMinutes(2).toNanos();

  final int partitions;
  private final String servers;
  private final boolean keyed;
  private final byte[][] values = new byte[VALUES][];
  private final long[] checksums = new long[VALUES];
  long sent;
  private long sentChecksum;

  Topic(Job job) throws Exception {
    servers = job.text("servers");
    partitions = job.number("partitions");
    keyed = job.text("keyed") != null;
    Random random = new Random();
    for (int position = 0; position < VALUES; position++) {
      values[position] = new byte[job.number("recordBytes")];
      random.nextBytes(values[position]);
      checksums[position] = checksum(values[position]);
    }
    try (Admin admin = Admin.create(Map.of("bootstrap.servers", servers, "default.api.timeout.ms", 120_000))) {
      while (admin.describeCluster().nodes().get().size() < 3) Thread.sleep(200);
      NewTopic topic = new NewTopic(NAME, partitions, (short) 3);
      admin.createTopics(List.of(topic)).all().get();
    }
    try (KafkaProducer<byte[], byte[]> producer = producer(true)) {
      producer.partitionsFor(NAME);
    }
    try (KafkaConsumer<byte[], byte[]> consumer = consumer()) {
      // Answered only once every partition has a leader.
      consumer.endOffsets(consumer.assignment(), Duration.ofNanos(PATIENCE_NANOS));
    }
  }

  /** Either for the lowest latency, or with batches as large as suit the number of partitions. */
  KafkaProducer<byte[], byte[]> producer(boolean prompt) {
    Map<String, Object> settings = new HashMap<>();
    settings.put("bootstrap.servers", servers);
    settings.put("acks", "all");
    settings.put("linger.ms", prompt ? 0 : 5);
    settings.put("batch.size", prompt || partitions > 100 ? 64 * 1024 : 512 * 1024);
    settings.put("buffer.memory", partitions > 100 ? 256L * MIB : 32L * MIB);
    settings.put("max.request.size", 8 * MIB);
    settings.put("send.buffer.bytes", -1);
    settings.put("max.block.ms", 300_000);
    settings.put("delivery.timeout.ms", 600_000);
    return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
  }

  KafkaConsumer<byte[], byte[]> consumer() {
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers", servers,
            "auto.offset.reset", "earliest",
            "max.poll.records", 50_000,
            "max.partition.fetch.bytes", 4 * MIB,
            "receive.buffer.bytes", -1);
    KafkaConsumer<byte[], byte[]> consumer =
        new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    consumer.assign(IntStream.range(0, partitions).mapToObj(number -> new TopicPartition(NAME, number)).toList());
    return consumer;
  }

  /** The next record: keyed, or for each partition in turn. */
  ProducerRecord<byte[], byte[]> next() {
    int position = (int) (sent % VALUES);
    Integer partition = keyed ? null : (int) (sent % partitions);
    byte[] key = keyed ? Long.toString(sent).getBytes() : null;
    sent++;
    sentChecksum += checksums[position];
    return new ProducerRecord<>(NAME, partition, key, values[position]);
  }

  /** Reads `count` records from the start. Returns the sum of their checksums. */
  long read(long count, Consumer<ConsumerRecord<byte[], byte[]>> each) {
    long read = 0;
    long readChecksum = 0;
    try (KafkaConsumer<byte[], byte[]> consumer = consumer()) {
      for (long heardNanos = System.nanoTime(); read < count; ) {
        long before = read;
        for (ConsumerRecord<byte[], byte[]> record : consumer.poll(Duration.ofSeconds(1))) {
          each.accept(record);
          read++;
          readChecksum += checksum(record.value());
        }
        if (read > before) heardNanos = System.nanoTime();
        if (System.nanoTime() - heardNanos > PATIENCE_NANOS) break;
      }
    }
    if (read != count) throw new IllegalStateException("read " + read + " records of " + count);
    return readChecksum;
  }

  void checkReadBack() {
    if (read(sent, record -> {}) != sentChecksum) throw new IllegalStateException("read other records than were sent");
  }

  private static long checksum(byte[] value) {
    CRC32C crc = new CRC32C();
    crc.update(value);
    return crc.getValue();
  }
}
