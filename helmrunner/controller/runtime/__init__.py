"""The stores, queues, workers and leader election that every reconciler runs on."""
