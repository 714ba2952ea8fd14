// Names for the types that `npm run types` generates from the server's OpenAPI document.

import type { components } from "../../schema";

export type Schema = components["schemas"];
export type Approval = Schema["PendingApproval"];
export type Check = Schema["Check"];
export type Choice = Schema["Choice"];
export type Cost = Schema["Cost"];
export type Question = Schema["PendingQuestion"];
export type Skill = Schema["Skill"];
export type Status = Schema["Status"];
export type Summary = Schema["Summary"];
export type Task = Schema["PlannedTask"];
export type ThreadEvent = Schema["Event"];
export type Todo = Schema["Todo"];

/** The generator drops the `kind` of a call, because the document has it beside a `$ref`. */
export type Call = Extract<Schema["Item"], Schema["Call"]> & { kind: "call" };
export type Item = Exclude<Schema["Item"], Schema["Call"]> | Call;
export type ItemOf<Kind extends Item["kind"]> = Extract<Item, { kind: Kind }>;

/** The route for this has no schema. */
export interface User {
  email: string;
  system_role: "admin" | "user";
  oauth_provider: string | null;
}
