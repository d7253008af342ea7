"""Reading and writing Kafka. Private parts of Faust and aiokafka are used only in this package."""
