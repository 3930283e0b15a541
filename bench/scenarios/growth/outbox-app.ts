// What the CLI loads to find the outbox. It finds PostgreSQL by `DATABASE_URL`.
import pg from "pg";
import { Tandem } from "tandemq";
import { outbox } from "tandemq/postgres";

export const tq = new Tandem({ logLevel: "error" });
outbox(tq, new pg.Pool({ connectionString: process.env.DATABASE_URL }));
