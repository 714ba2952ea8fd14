// Reading from the server through one cache, and changing things there.

import {
  QueryCache,
  QueryClient,
  keepPreviousData,
  useMutation,
  useQuery,
  type UseMutationResult,
  type UseQueryOptions,
  type UseQueryResult,
} from "@tanstack/react-query";

import { toast, withdrawToast } from "../ui/toasts";
import { UNREACHABLE, api, hasCode, query } from "./client";
import { onConnectionChange } from "./connection";
import type { Schema, Summary, User } from "./types";

const ME = ["me"];

export const cache: QueryClient = new QueryClient({
  queryCache: new QueryCache({
    onError: (error) => {
      if (hasCode(error, "unauthenticated")) cache.setQueryData(ME, null);
    },
  }),
  defaultOptions: {
    // A server on this machine is there whether or not the browser thinks that it is online.
    queries: {
      networkMode: "always",
      retry: (tries, error) => tries < 2 && hasCode(error, "unreachable"),
    },
    mutations: { networkMode: "always" },
  },
});

onConnectionChange((isReachable) => {
  if (!isReachable) return;
  withdrawToast(UNREACHABLE);
  for (const failed of cache.getQueryCache().findAll({ type: "active" }))
    if (hasCode(failed.state.error, "unreachable")) failed.fetch().catch(() => {});
});

type Options<T> = Omit<UseQueryOptions<T>, "queryKey" | "queryFn"> & {
  /** It is read again when this changes, and what was read stays in view meanwhile. */
  version?: unknown;
};

export function useGet<T>(address: string, { version, ...options }: Options<T> = {}): UseQueryResult<T> {
  return useQuery<T>({
    queryKey: [address, version],
    queryFn: ({ signal }) => api<T>(`GET ${address}`, undefined, signal),
    placeholderData: (before, from) => (from?.queryKey[0] === address ? before : undefined) as never,
    ...options,
  });
}

/** All that is in view is read again, but for what is `static`. */
export function refresh(): Promise<void> {
  return cache.invalidateQueries();
}

/** Its failure is shown as a toast, unless the caller shows it. */
export function useAction<Input = void, Output = unknown>(
  work: (input: Input) => Promise<Output>,
  { showsError = false } = {},
): UseMutationResult<Output, Error, Input> {
  return useMutation({
    mutationFn: work,
    onError: (error) => (showsError ? undefined : toast(error.message, "bad")),
    onSuccess: refresh,
  });
}

/** Null if nobody is signed in. */
export function useSignIn(): UseQueryResult<User | null> {
  const ask = (): Promise<User | null> =>
    api<User>("GET /api/v1/auth/me").catch((error) =>
      hasCode(error, "unauthenticated") ? null : Promise.reject(error),
    );
  return useQuery({ queryKey: ME, queryFn: ask, staleTime: 60_000 });
}

export function useIsAdmin(): boolean {
  return useSignIn().data?.system_role === "admin";
}

export function useChoices(): UseQueryResult<Schema["Choices"]> {
  return useGet("/api/v1/choices", { staleTime: 30_000 });
}

/** The listed model that has this name, or had it before it was renamed. */
export function findModel(
  choices: Schema["Choices"] | undefined,
  name: string | null | undefined,
): Schema["AvailableModel"] | undefined {
  return choices?.models.find((model) => model.name === name || model.former_names.includes(name ?? ""));
}

export function useSkills(): UseQueryResult<Schema["SkillList"]> {
  return useGet("/api/v1/skills", { staleTime: 30_000 });
}

export const THREADS_AT_ONCE = 200;

interface ThreadFilter {
  query?: string;
  project?: string;
  pinned?: boolean;
  archived?: boolean;
  limit?: number;
}

export function useThreads(filter: ThreadFilter = { archived: false }): UseQueryResult<Summary[]> {
  return useGet<Summary[]>(`/api/v1/threads${query({ ...filter, limit: filter.limit ?? THREADS_AT_ONCE })}`, {
    refetchInterval: 2500,
    placeholderData: keepPreviousData,
  });
}
