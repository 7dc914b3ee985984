# The least seconds of 3 to 200 runs, or of one that is long, with the last result.
least_time <- function(call) {
  times <- c()
  while (length(times) < 200 && (length(times) < 3 || sum(times[-1]) < 0.5) && sum(times[-1]) < 3) {
    started <- Sys.time()
    result <- call()
    times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
    if (max(times) > 1.5) break
  }
  list(seconds = min(times), result = result)
}
