// The parts of the API's answers that the page reads. /openapi.json describes them whole.

export type Details = {
  title: string | null;
  tags: string[];
  attributes: Record<string, string | number | boolean>;
};
export type Item = Details & { item: string; users?: number; hidden?: boolean; expired?: boolean };
export type TopList = { items: string[]; because: (string | null)[]; details: Details[] };
export type Contribution = { signal: string; value: number; because: string | null };
export type Explanation = {
  item: string;
  score: number;
  because: string | null;
  contributions: Contribution[];
};
export type PastEvent = { item: string; type: string; rating: number | null; ts: number };
export type History = { total: number; events: PastEvent[]; tags: string[] };
export type ActiveUser = { id: string; visitor: boolean; items: number; last_active: number };
export type ItemReport = { item: Item; times: number[]; counts: number[]; similar: Item[] };
export type Suspect = { user: string; item: string; reason: string };
export type Reject = { reason: string; partition: number; offset: number; time: number };
export type Problem = { code: string; message: string; remedy: string };
export type Counts = Record<string, number>;
export type Status = {
  healthy: boolean;
  problems: Problem[];
  warnings: Problem[];
  users: number | null;
  visitors: number | null;
  items: number | null;
  ratings: number | null;
  interactions: number | null;
  workers: number | null;
  servers: number | null;
  lag: number | null;
  events_per_second: number | null;
  latency: { p50: number | null; p99: number | null } | null;
  quality: { likes: number; hit_rate: number; popular_hit_rate: number } | null;
  take_up: { rate: number } | null;
  types: Counts | null;
  unknown_types: Counts | null;
  ignored: Counts | null;
  ignored_fields: string[] | null;
};
export type Sample = { time: number; status: Status };
export type Answer<T> = { data?: T; error?: Error; refresh: () => void };
