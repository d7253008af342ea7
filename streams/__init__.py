"""All that talks to the outside: Kafka, Redis, local services and the command line."""
