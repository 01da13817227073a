// Sends events with Kafka's own client and Jackson, and nothing of freshrec's.
//   java -cp 'JARS/*' examples/SendEvents.java HOST:PORT [TOPIC]
// With KAFKA_USERNAME and KAFKA_PASSWORD set, it logs in as the local stack expects.

import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

public class SendEvents {
    public static void main(String[] args) throws Exception {
        String topic = args.length > 1 ? args[1] : "ratings";
        List<Map<String, Object>> events = List.of(
            Map.of("op", "item", "item", "kettle", "title", "A kettle", "tags", List.of("kitchen")),
            Map.of("user", "ada", "item", "teapot", "rating", 5),
            Map.of("user", "ada", "item", "kettle", "rating", 4.5, "ts", System.currentTimeMillis()),
            Map.of("user", "ada", "item", "toaster", "type", "purchase"),
            Map.of("user", "bo", "item", "teapot", "rating", 5),
            Map.of("op", "dismiss", "user", "bo", "item", "toaster"));

        var json = new ObjectMapper();
        var config = new HashMap<String, Object>(Map.of("bootstrap.servers", args[0]));
        if (System.getenv("KAFKA_PASSWORD") != null) {
            config.put("security.protocol", "SASL_PLAINTEXT");
            config.put("sasl.mechanism", "PLAIN");
            config.put("sasl.jaas.config",
                "org.apache.kafka.common.security.plain.PlainLoginModule required username=\"%s\" password=\"%s\";"
                    .formatted(System.getenv("KAFKA_USERNAME"), System.getenv("KAFKA_PASSWORD")));
        }
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            var deliveries = new ArrayList<Future<?>>();
            for (var event : events) {
                // Keyed by the user, or by the item where there is none. The event's time goes in "ts",
                // never in the record's timestamp, which retention and lag go by.
                String key = (String) event.getOrDefault("user", event.get("item"));
                deliveries.add(producer.send(new ProducerRecord<>(topic, key, json.writeValueAsString(event))));
            }
            for (var delivery : deliveries) {
                delivery.get();  // Throws if the record was not delivered.
            }
        }
        System.out.println("Sent " + events.size() + " events.");
    }
}
