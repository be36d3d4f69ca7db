"""The RQ worker: claims sessions, keeps their leases and recovers a dead worker's."""
