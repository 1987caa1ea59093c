export const PROTO_PROTOCOL = 'flotilla.v1.proto';
export const JSON_PROTOCOL = 'flotilla.v1.json';

/** The WebSocket close codes that the server uses. */
export const CLOSE = { shuttingDown: 1001, policy: 1008, tooLarge: 1009, overloaded: 1013 } as const;
