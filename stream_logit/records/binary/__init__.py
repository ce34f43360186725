"""What Avro and Protobuf share: schema ids, registries, and the way to features."""
