"""Run folders, files, hosts, threads and devices. Importing this package starts no JAX."""
