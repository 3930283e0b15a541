/**
 * The claims that an idle worker queues behind its blocking waits, so that a job arrives in the same reply as its
 * wake. They run on other connections than the exchange does, so an exchange may find a job that we have yet to hear of.
 */
import type { Connection } from "../../store/connection/connection.ts";
import { inFlightField } from "../../store/fetching/in-flight.ts";
import { type ClaimOnWake, prepareClaimOnWake } from "../../store/fetching/wake.ts";
import type { Environment } from "../environment.ts";
import type { SharedClaims } from "../recovery/shared-claims.ts";
import type { Claim } from "../running/claim.ts";
import type { Capsule } from "./capsule.ts";
import type { InFlightTracker } from "./in-flight-tracker.ts";

/** A claim that has been sent. */
export interface WakeClaim {
  readonly field: string;
  hasArrived: boolean;
}

export class WakeClaims {
  /** Those that may run at any moment. An exchange leaves their jobs out when it compares the two records. */
  readonly open = new Set<WakeClaim>();
  /** Each connection waits on one queue. */
  readonly #prepared = new Map<Connection, { capsule: Capsule; claim: ClaimOnWake }>();
  readonly #tracker: InFlightTracker;
  readonly #context: Environment & { shared: SharedClaims };

  constructor(tracker: InFlightTracker, context: Environment & { shared: SharedClaims }) {
    this.#tracker = tracker;
    this.#context = context;
  }

  /** Gives any job to `accept` as the tracker gains it. Tells whether the queue is now empty. */
  async send(
    connection: Connection,
    capsule: Capsule,
    queue: string,
    accept: (claim: Claim) => void,
  ): Promise<boolean> {
    const { shared } = this.#context;
    const [id, askedAt] = [shared.reserve(1), performance.now()];
    const sent: WakeClaim = { field: inFlightField(id, queue), hasArrived: false };
    this.open.add(sent);
    try {
      const [bytes, hasMore] = await this.#claimer(connection, capsule, queue)(sent.field);
      if (bytes !== null) {
        sent.hasArrived = true;
        shared.noteClaims();
        accept(this.#tracker.add(id, queue, bytes, askedAt, performance.now()));
      }
      return hasMore === 0;
    } finally {
      this.open.delete(sent);
    }
  }

  /** A plugin's filter may differ from one claim to the next. Without one, the request is always the same. */
  #claimer(connection: Connection, capsule: Capsule, queue: string): ClaimOnWake {
    const { identity, settings, runtime } = this.#context;
    const { keys } = this.#tracker.partition;
    const isFiltered = runtime.lifecycle.filtersClaims(keys);
    const known = this.#prepared.get(connection);
    if (known?.capsule === capsule && !isFiltered) return known.claim;
    const wanted = { identity, queue, leaseMs: settings.leaseMs, queues: capsule.settings.queues };
    const claim = prepareClaimOnWake(connection, keys, wanted, (request) =>
      runtime.lifecycle.claimFilter(keys, request),
    );
    if (!isFiltered) this.#prepared.set(connection, { capsule, claim });
    return claim;
  }

  /**
   * `found` are the positions in `claims` of those whose jobs an exchange saw in Redis. Later exchanges count these, so
   * that one whose reply is lost shows as a difference between the records. Tells whether all their replies have come.
   */
  noteFound(claims: readonly WakeClaim[], found: readonly number[]): boolean {
    for (const at of found) this.open.delete(claims[at]!);
    return found.every((at) => claims[at]!.hasArrived);
  }
}
