"""From links to videos and their info files, with yt-dlp."""
