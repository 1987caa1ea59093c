// Just enough X.509 to issue certificates with Node alone, so that no test needs OpenSSL's command.
import { generateKeyPairSync, type KeyObject, randomBytes, sign, X509Certificate } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';

const [SEQUENCE, SET, INTEGER, BITS, OCTETS, OID, TEXT, TIME] = [0x30, 0x31, 2, 3, 4, 6, 0x0c, 0x17];

function der(tag: number, ...parts: Uint8Array[]): Buffer {
  const body = Buffer.concat(parts);
  const { length } = body;
  const size =
    length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.of(tag, ...size), body]);
}

const oid = (hex: string): Buffer => der(OID, Buffer.from(hex, 'hex'));
const ECDSA_WITH_SHA256 = der(SEQUENCE, oid('2a8648ce3d040302'));
const IS_AUTHORITY = der(SEQUENCE, oid('551d13'), der(OCTETS, der(SEQUENCE, Buffer.of(1, 1, 0xff))));
const FOR_LOOPBACK = der(
  SEQUENCE,
  oid('551d11'),
  der(OCTETS, der(SEQUENCE, der(0x87, Buffer.of(127, 0, 0, 1)))),
);
const VALIDITY = der(
  SEQUENCE,
  der(TIME, Buffer.from('000101000000Z')),
  der(TIME, Buffer.from('491231000000Z')),
);

const commonName = (name: string): Buffer =>
  der(SEQUENCE, der(SET, der(SEQUENCE, oid('550403'), der(TEXT, Buffer.from(name)))));
const newKeys = (): { publicKey: KeyObject; privateKey: KeyObject } =>
  generateKeyPairSync('ec', { namedCurve: 'P-256' });

export class Authority {
  readonly certificate: string;
  private readonly name = `authority ${randomBytes(4).toString('hex')}`;
  private readonly keys = newKeys();

  constructor() {
    this.certificate = this.certify(this.name, this.keys.publicKey, IS_AUTHORITY);
  }

  /** Writes a certificate for 127.0.0.1, its key and this authority's certificate into `folder`. */
  async issue(folder: string, name: string): Promise<{ tlsCert: string; tlsKey: string; tlsCa: string }> {
    const { publicKey, privateKey } = newKeys();
    const paths = {
      tlsCert: join(folder, 'node.crt'),
      tlsKey: join(folder, 'node.key'),
      tlsCa: join(folder, 'ca.crt'),
    };
    await writeFile(paths.tlsCert, this.certify(name, publicKey, FOR_LOOPBACK));
    await writeFile(paths.tlsKey, privateKey.export({ type: 'pkcs8', format: 'pem' }));
    await writeFile(paths.tlsCa, this.certificate);
    return paths;
  }

  private certify(name: string, key: KeyObject, extension: Buffer): string {
    const content = der(
      SEQUENCE,
      der(0xa0, der(INTEGER, Buffer.of(2))),
      der(INTEGER, Buffer.of(1), randomBytes(8)),
      ECDSA_WITH_SHA256,
      commonName(this.name),
      VALIDITY,
      commonName(name),
      key.export({ type: 'spki', format: 'der' }),
      der(0xa3, der(SEQUENCE, extension)),
    );
    const signature = der(BITS, Buffer.of(0), sign('sha256', content, this.keys.privateKey));
    return new X509Certificate(der(SEQUENCE, content, ECDSA_WITH_SHA256, signature)).toString();
  }
}
