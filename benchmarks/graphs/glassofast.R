# Time glassoFast at each tolerance on standard input. Arguments: FOLDER ALPHA.
library(glassoFast)
arguments <- commandArgs(trailingOnly = TRUE)
file <- file.path(arguments[1], "covariance.bin")
p <- sqrt(file.size(file) / 8)
S <- matrix(readBin(file, "double", p * p), p)
rho <- as.numeric(arguments[2]) * (1 - diag(p))

cat("ready\n")
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  times <- c()
  while (length(times) < 200 && (length(times) < 3 || sum(times[-1]) < 0.5) && sum(times[-1]) < 3) {
    started <- Sys.time()
    model <- glassoFast(S, rho, thr = as.numeric(line))
    times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
    if (max(times) > 1.5) break
  }
  writeBin(as.vector(model$wi), file.path(arguments[1], "model.bin"))
  cat("seconds", min(times), "\n")
}
