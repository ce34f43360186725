// Writes values with Apicurio's own serializers, which register their schemas as they go.
//
// Each line in: format, topic, schema, value and settings (key=value), separated by tabs.
// Each line out: the message and its headers (name=value). Schemas and bytes are in base64.

import com.google.protobuf.DescriptorProtos.FileDescriptorProto;
import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.DynamicMessage;
import io.apicurio.registry.serde.avro.AvroKafkaSerializer;
import io.apicurio.registry.serde.protobuf.ProtobufKafkaSerializer;
import java.util.*;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.Serializer;

public class ApicurioWriter {
    @SuppressWarnings({"rawtypes", "unchecked"})
    public static void main(String[] arguments) throws Exception {
        var serializers = new HashMap<String, Serializer>();
        for (var lines = new Scanner(System.in); lines.hasNextLine(); ) {
            var parts = lines.nextLine().split("\t");
            var avro = parts[0].equals("avro");
            var serializer = serializers.computeIfAbsent(parts[1], topic -> {
                var settings = new HashMap<String, Object>();
                for (var setting : Arrays.copyOfRange(parts, 4, parts.length)) {
                    settings.put(setting.split("=")[0], setting.split("=")[1]);
                }
                Serializer made = avro ? new AvroKafkaSerializer() : new ProtobufKafkaSerializer();
                made.configure(settings, false);
                return made;
            });
            var schema = Base64.getDecoder().decode(parts[2]);
            var bytes = Base64.getDecoder().decode(parts[3]);
            var headers = new RecordHeaders();
            var value = avro ? avroValue(schema, bytes) : lastMessage(schema, bytes);
            var encoder = Base64.getEncoder();
            var line = encoder.encodeToString(serializer.serialize(parts[1], headers, value));
            for (var header : headers) {
                line += "\t" + header.key() + "=" + encoder.encodeToString(header.value());
            }
            System.out.println(line);
        }
        System.exit(0);
    }

    static Object avroValue(byte[] schema, byte[] bytes) throws Exception {
        var reader = new GenericDatumReader<>(new Schema.Parser().parse(new String(schema)));
        return reader.read(null, DecoderFactory.get().binaryDecoder(bytes, null));
    }

    static Object lastMessage(byte[] schema, byte[] bytes) throws Exception {
        var described = FileDescriptorProto.parseFrom(schema);
        var messages = FileDescriptor.buildFrom(described, new FileDescriptor[0]).getMessageTypes();
        return DynamicMessage.parseFrom(messages.get(messages.size() - 1), bytes);
    }
}
