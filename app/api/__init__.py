"""HTTP: routes, schemas, body decoding and limits."""
