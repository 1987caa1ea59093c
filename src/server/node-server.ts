import { fileURLToPath } from 'node:url';
import { Assets } from '../api/http/assets.ts';
import { ConnectionLimit } from '../api/http/connection-limit.ts';
import { HttpListener, type Serving } from '../api/http/listener.ts';
import { Metrics } from '../api/http/metrics/metrics.ts';
import type { OriginRules } from '../api/http/origins.ts';
import { HttpProtocol } from '../api/http/v1/protocol.ts';
import { KafkaProtocol } from '../api/kafka/protocol.ts';
import { WebSocketProtocol } from '../api/websocket/protocol.ts';
import { Broker } from '../broker/broker.ts';
import { DataFolderError } from '../log/errors.ts';
import { errnoOf } from '../platform/disk.ts';
import { nodeBrokerPlatform } from '../platform/node/broker-platform.ts';
import { allocateYoung, keepHeapHeadroom } from '../platform/node/heap.ts';
import { nodeNetwork } from '../platform/node/network.ts';
import { readProcessLimits } from '../platform/node/process-limits.ts';
import { WaitingSockets } from '../platform/node/waiting-sockets.ts';
import type { Logger } from '../platform/observe.ts';
import type { BrokerPlatform } from '../platform/platform.ts';
import type { ByteSocket, Listener } from '../platform/sockets.ts';
import { ClusterError } from '../replication/errors.ts';
import type { CertificateFiles } from './certificates.ts';
import { listening, messageOf, StartupError } from './errors.ts';
import { advertisedUrl, reachableAt, type Settings } from './options.ts';
import { peerKey } from './secret.ts';
import { divide, reportShares, type Shares } from './shares.ts';
import { tokenVerifier } from './tokens.ts';

/** How long requests in flight have to finish when the node stops. */
const GRACE_MS = 5_000;
// The same folder from src/ and from dist/.
const PUBLIC_FOLDER = fileURLToPath(new URL('../../dist/public', import.meta.url));

export interface Credentials {
  readonly secret: Uint8Array | undefined;
  readonly certificates: CertificateFiles | undefined;
}

/** A broker on the real platform, with its protocols. */
export class NodeServer {
  url = '';
  kafkaAddress: string | undefined;
  private readonly settings: Settings;
  private readonly credentials: Credentials;
  private readonly logger: Logger;
  private readonly limits = readProcessLimits();
  private readonly shares: Shares;
  private readonly connections: ConnectionLimit;
  private readonly origins: OriginRules;
  private readonly http: HttpListener;
  private readonly metrics: Metrics;
  private readonly heapHeadroom = keepHeapHeadroom();
  private kafkaListener: Listener | undefined;
  private serving: (Serving & { readonly kafka: KafkaProtocol }) | undefined;
  private restarting: Promise<void> | undefined;
  private stopping: Promise<void> | undefined;

  constructor(settings: Settings, credentials: Credentials, logger: Logger) {
    allocateYoung();
    this.settings = settings;
    this.credentials = credentials;
    this.logger = logger;
    this.shares = divide(this.limits, settings.tuning);
    this.connections = new ConnectionLimit(
      this.shares,
      () => this.serving?.kafka.connectionCount ?? 0,
      logger,
    );
    this.metrics = new Metrics({
      broker: () => this.broker,
      connections: () => ({
        websocket: this.serving?.websocket.connectionCount ?? 0,
        kafka: this.serving?.kafka.connectionCount ?? 0,
        http: this.serving?.http.requestCount ?? 0,
      }),
      connectionLimit: this.connections,
      certificateExpiresAtMs: () => credentials.certificates?.expiresAtMs,
    });
    this.origins = {
      allowed: settings.allowOrigins,
      authenticated: settings.authenticated,
      advertised: () => [this.url, ...(this.broker?.catalog.brokers().map(({ url }) => url) ?? [])],
    };
    this.http = new HttpListener({
      address: settings.listen,
      certificates: credentials.certificates,
      origins: this.origins,
      metrics: this.metrics,
      assets: new Assets(PUBLIC_FOLDER),
      logger,
      connections: this.connections,
      serving: () => this.serving,
    });
  }

  /** Undefined while the node recovers its data. */
  get broker(): Broker | undefined {
    return this.serving?.broker;
  }

  /** The port opens first, so that a probe sees the process live through a long recovery. */
  async start(): Promise<void> {
    const { settings } = this;
    try {
      this.url = advertisedUrl(settings, await listening(this.http.listen(), settings.listen, '--listen'));
      if (settings.kafkaListen !== undefined) await this.listenForKafka(settings.kafkaListen);
      await this.startBroker();
      reportShares(this.limits, this.shares, this.logger);
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  /** Hands leaderships over, lets requests in flight finish, and closes everything. */
  stop(): Promise<void> {
    this.stopping ??= this.shutDown();
    return this.stopping;
  }

  private async listenForKafka(address: string): Promise<void> {
    const accept = (socket: ByteSocket): void =>
      this.serving && this.connections.admitKafka() ? this.serving.kafka.accept(socket) : socket.close();
    const network = nodeNetwork(this.credentials.certificates, false, this.connections.waiting);
    const opening = network.listen(address, accept);
    this.kafkaListener = await listening(opening, address, '--kafka-listen');
    this.kafkaAddress = this.settings.kafkaAdvertise ?? reachableAt(this.kafkaListener.address);
  }

  private async shutDown(): Promise<void> {
    this.http.readiness.leaving = true;
    await this.restarting;
    await this.broker?.resign();
    await this.stopBroker(GRACE_MS);
    this.kafkaListener?.close();
    this.http.close();
    this.metrics.close();
    this.heapHeadroom.cancel();
    this.credentials.certificates?.close();
  }

  private async startBroker(mayRetry = true): Promise<void> {
    const { settings, logger } = this;
    const { secret } = this.credentials;
    const { tuning } = this.shares;
    try {
      const broker = await Broker.start(this.platform(), {
        ...settings,
        tuning,
        url: this.url,
        kafkaAddress: this.kafkaAddress,
        peerSecret: secret && peerKey(secret),
        access: settings.authenticated ? { verify: tokenVerifier({ ...settings, secret }, logger) } : {},
        requireCertificate: settings.tlsCa !== undefined,
      });
      const websocket = new WebSocketProtocol(broker, tuning.websocket);
      const http = new HttpProtocol(broker, this.origins, tuning.http);
      this.serving = { broker, websocket, http, kafka: new KafkaProtocol(broker, settings) };
    } catch (error) {
      if (!mayRetry || !hasLostState(error)) throw explained(error, settings);
      logger.warn({ reason: messageOf(error) }, 'starting again with an empty disk');
      await this.startBroker(false);
    }
  }

  private async stopBroker(graceMs: number): Promise<void> {
    await Promise.all([this.serving?.websocket.stop(graceMs), this.serving?.http.stop(graceMs)]);
    this.serving?.kafka.close();
    await this.broker?.stop();
    this.serving = undefined;
  }

  private platform(): BrokerPlatform {
    const handshakes = new WaitingSockets(() => this.shares.peerHandshakes);
    const network = nodeNetwork(this.credentials.certificates, this.settings.tlsCa !== undefined, handshakes);
    return nodeBrokerPlatform({
      logger: this.logger,
      counters: this.metrics,
      network: {
        ...network,
        listen: (address, accept) => listening(network.listen(address, accept), address, '--peer-listen'),
      },
      halt: (error) => this.halt(error),
    });
  }

  private halt(error: Error): void {
    if (!hasLostState(error) || this.serving === undefined || this.stopping !== undefined) this.exit(error);
    // The node has disowned its disk. Started again, it is a stranger, and the cluster rebuilds it.
    this.restarting ??= (async () => {
      this.logger.warn({ reason: error.message }, 'starting again with an empty disk');
      await this.stopBroker(0);
      await this.startBroker();
      this.restarting = undefined;
    })().catch((failure: unknown) => this.exit(failure));
  }

  private exit(error: unknown): never {
    const expected = error instanceof ClusterError || error instanceof StartupError;
    this.logger.error(expected ? { reason: error.message } : { err: error }, 'the node cannot go on');
    process.exit(1);
  }
}

function hasLostState(error: unknown): boolean {
  return error instanceof ClusterError && error.code === 'STATE_LOST';
}

function explained(error: unknown, { dataPath }: Settings): unknown {
  if (error instanceof ClusterError)
    return new StartupError(error.message, { usage: error.code === 'INVALID_OPTIONS' });
  if (error instanceof DataFolderError) return new StartupError(error.message);
  if (errnoOf(error) === undefined) return error;
  return new StartupError(
    `cannot use the data folder ${dataPath}: ${messageOf(error)}. Choose another with --data`,
  );
}
