# Time glassoFast at each tolerance on standard input. Arguments: FOLDER ALPHA.
library(glassoFast)
source("timing.R")
arguments <- commandArgs(trailingOnly = TRUE)
file <- file.path(arguments[1], "covariance.bin")
p <- sqrt(file.size(file) / 8)
S <- matrix(readBin(file, "double", p * p), p)
rho <- as.numeric(arguments[2]) * (1 - diag(p))

cat("ready\n")
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  timed <- least_time(function() glassoFast(S, rho, thr = as.numeric(line)))
  writeBin(as.vector(timed$result$wi), file.path(arguments[1], "model.bin"))
  cat("seconds", timed$seconds, "\n")
}
